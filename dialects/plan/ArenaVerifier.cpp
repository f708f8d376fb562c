// Proves a memory plan sound. It shares no code with the planner and knows nothing of live ranges:
// it plays the launches in order and tracks which buffers still hold what was written to them.
#include "dialects/plan/Plan.h"

using namespace mlir;

namespace kiln::plan {
namespace {

int64_t beginOf(AllocOp buffer) { return static_cast<int64_t>(*buffer.getOffset()); }
int64_t endOf(AllocOp buffer) { return beginOf(buffer) + buffer.getByteSize(); }

class ArenaContents {
public:
  void write(AllocOp buffer) {
    int64_t begin = beginOf(buffer);
    int64_t end = endOf(buffer);
    llvm::erase_if(intact, [&](Held held) { return held.begin < end && begin < held.end; });
    intact.push_back({buffer, begin, end});
  }

  LogicalResult expect(AllocOp buffer, Operation *reader) const {
    if (llvm::any_of(intact, [&](Held held) { return held.buffer == buffer; }))
      return success();
    InFlightDiagnostic error =
        reader->emitOpError("needs a buffer that is unwritten or overlapped");
    error.attachNote(buffer.getLoc()) << "the buffer at offset " << beginOf(buffer);
    return error;
  }

private:
  struct Held {
    AllocOp buffer;
    int64_t begin;
    int64_t end;
  };
  SmallVector<Held> intact;
};

/// A kernel reads and writes in no fixed order, so its operands are intact both before and after.
LogicalResult play(LaunchOp launch, ArenaContents &contents) {
  auto expectAll = [&](ValueRange operands) {
    return success(llvm::all_of(operands, [&](Value operand) {
      auto buffer = operand.getDefiningOp<AllocOp>();
      return !buffer || succeeded(contents.expect(buffer, launch));
    }));
  };
  if (failed(expectAll(launch.getInputs())))
    return failure();
  for (Value output : launch.getOutputs())
    if (auto buffer = output.getDefiningOp<AllocOp>())
      contents.write(buffer);
  return expectAll(launch.getOperands());
}

} // namespace

LogicalResult EntryOp::verifyRegions() {
  if (!getArena())
    return success();
  ArenaContents contents;
  for (AllocOp buffer : getOps<AllocOp>()) {
    if (!buffer.getOffset() || beginOf(buffer) < 0 || beginOf(buffer) % AllocOp::alignment != 0 ||
        endOf(buffer) > static_cast<int64_t>(*getArena()))
      return buffer.emitOpError() << "wants an aligned place in the arena of " << *getArena()
                                  << " bytes";
    if (buffer.getInput())
      contents.write(buffer);
  }
  for (LaunchOp launch : getOps<LaunchOp>())
    if (failed(play(launch, contents)))
      return failure();
  for (AllocOp buffer : getOps<AllocOp>())
    if (buffer.isPort() && failed(contents.expect(buffer, *this)))
      return failure();
  return success();
}

} // namespace kiln::plan
