// The optimizer has a few dispatches for each of hundreds of parameters, most of them far too small
// to fill a GPU. Those that do not depend on each other become the members of one dispatch.
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/Passes.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_BATCHDISPATCHES
#include "passes/Passes.h.inc"

namespace {

using Members = SmallVector<kernel::DispatchOp>;

/// A member needs a static number of thread blocks, and cannot be a column reduction, which takes a
/// second launch.
bool canBatch(kernel::DispatchOp op) {
  auto root = dyn_cast<linalg::GenericOp>(kernel::getRoot(*op.getBody()));
  return root && !kernel::isColumnSum(root) &&
         llvm::none_of(op.getOperandTypes(), graph::getRows) &&
         llvm::none_of(op.getResultTypes(), graph::getRows);
}

/// Puts each dispatch in the earliest batch that comes after the producers of its inputs, and after
/// the readers of anything that it overwrites: an operand, or the global that a result is written
/// to.
std::vector<Members> sortIntoBatches(ArrayRef<kernel::DispatchOp> run) {
  std::vector<Members> batches;
  DenseMap<Operation *, size_t> endOf;
  llvm::StringMap<size_t> endOfReading;
  for (kernel::DispatchOp op : run) {
    size_t batch = 0;
    for (Value input : op.getInputs())
      batch = std::max(batch, endOf.lookup(input.getDefiningOp()));
    for (unsigned result = 0; result < op.getNumResults(); ++result)
      if (BlockArgument old = kernel::getOverwrittenArgument(*op.getBody(), result))
        for (Operation *reader : op.getOperand(old.getArgNumber()).getUsers())
          batch = std::max(batch, endOf.lookup(reader));
    for (Operation *user : op->getUsers())
      if (auto write = dyn_cast<graph::WriteOp>(user))
        batch = std::max(batch, endOfReading.lookup(write.getGlobal()));

    batches.resize(std::max(batches.size(), batch + 1));
    batches[batch].push_back(op);
    endOf[op] = batch + 1;
    for (Value input : op.getInputs())
      if (auto read = input.getDefiningOp<graph::ReadOp>())
        endOfReading[read.getGlobal()] = std::max(endOfReading[read.getGlobal()], batch + 1);
  }
  return batches;
}

void createBatch(const Members &members, Operation *position) {
  if (members.size() == 1)
    return members[0]->moveBefore(position);
  SetVector<Value> inputs;
  SmallVector<Value> outputs;
  SmallVector<Location> locations;
  for (kernel::DispatchOp member : members) {
    inputs.insert_range(member.getInputs());
    llvm::append_range(outputs, member.getOutputs());
    locations.push_back(member.getLoc());
  }
  OpBuilder builder(position);
  auto batch = kernel::DispatchOp::create(builder, builder.getFusedLoc(locations),
                                          ValueRange(outputs).getTypes(), inputs.getArrayRef());
  for (auto [output, result] : llvm::zip_equal(outputs, batch.getResults()))
    output.replaceAllUsesWith(result);

  Block *body = builder.createBlock(&batch.getRegion());
  IRMapping arguments;
  for (Value input : inputs)
    arguments.map(input, body->addArgument(input.getType(), input.getLoc()));
  for (kernel::DispatchOp member : members) {
    member->moveBefore(body, body->end());
    for (OpOperand &input : member->getOpOperands())
      input.set(arguments.lookup(input.get()));
  }
  kernel::YieldOp::create(builder, batch.getLoc(), outputs);
}

/// Moves outputs and writes to the end, so that they do not interrupt a run of dispatches.
void moveSinksLast(Block &body) {
  auto sinks = llvm::filter_to_vector(llvm::make_pointer_range(body),
                                      llvm::IsaPred<graph::OutputOp, graph::WriteOp>);
  for (Operation *sink : sinks)
    sink->moveBefore(&body, body.end());
}

struct BatchDispatches : impl::BatchDispatchesBase<BatchDispatches> {
  void runOnOperation() override {
    auto entry = graph::EntryOp::find(getOperation(), graph::EntryRole::Update);
    if (!entry)
      return;
    moveSinksLast(*entry.getBody());
    Members run;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(*entry.getBody()))) {
      if (auto dispatch = dyn_cast<kernel::DispatchOp>(op); dispatch && canBatch(dispatch)) {
        run.push_back(dispatch);
        continue;
      }
      for (const Members &members : sortIntoBatches(std::exchange(run, {})))
        createBatch(members, op);
    }
  }
};

} // namespace
} // namespace kiln
