// Verifies a memory plan. It shares no code with the planner and knows nothing of live ranges: it
// simulates the launches in order, and tracks which buffers still hold what was written to them.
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

LogicalResult expectAll(ValueRange operands, Operation *reader, const ArenaContents &contents) {
  return success(llvm::all_of(operands, [&](Value operand) {
    auto buffer = operand.getDefiningOp<AllocOp>();
    return !buffer || succeeded(contents.expect(buffer, reader));
  }));
}

/// A kernel reads and writes in no fixed order, so its inputs must be intact both before and after
/// its outputs are written.
template <typename Op>
LogicalResult simulate(Op op, ArenaContents &contents) {
  if (failed(expectAll(op.getInputs(), op, contents)))
    return failure();
  for (Value output : op.getOutputs())
    if (auto buffer = output.getDefiningOp<AllocOp>())
      contents.write(buffer);
  return expectAll(op.getOperands(), op, contents);
}

/// `inFlight` holds the outputs of the collectives that are in flight.
LogicalResult simulateStep(Operation &op, ArenaContents &contents, DenseSet<Value> &inFlight) {
  auto collective = dyn_cast<CollectiveOp>(op);
  if (collective && collective.getWait()) {
    if (!llvm::all_of(collective.getOutputs(),
                      [&](Value output) { return inFlight.erase(output); }))
      return op.emitOpError("waits for a collective that has not started");
    return expectAll(op.getOperands(), &op, contents);
  }
  if (llvm::any_of(op.getOperands(), [&](Value operand) { return inFlight.contains(operand); }))
    return op.emitOpError("uses a buffer before the wait for its collective");
  if (collective) {
    inFlight.insert_range(collective.getOutputs());
    return simulate(collective, contents);
  }
  return isa<LaunchOp>(op) ? simulate(cast<LaunchOp>(op), contents) : success();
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
  DenseSet<Value> inFlight;
  for (Operation &op : *getBody())
    if (failed(simulateStep(op, contents, inFlight)))
      return failure();
  if (!inFlight.empty())
    return emitOpError("returns before the wait for a collective");
  for (AllocOp buffer : getOps<AllocOp>())
    if (buffer.isPort() && failed(contents.expect(buffer, *this)))
      return failure();
  return success();
}

} // namespace kiln::plan
