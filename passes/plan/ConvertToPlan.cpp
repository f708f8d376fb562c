// Gives each tensor a buffer, and makes one kernel of equal dispatches, so that equal layers shard
// their code.
#include "dialects/graph/Annotations.h"
#include "passes/Passes.h"
#include "passes/plan/KernelTable.h"
#include "passes/plan/Schedule.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_CONVERTTOPLAN
#include "passes/Passes.h.inc"

namespace {

class EntryConverter {
public:
  EntryConverter(graph::EntryOp entry, KernelTable &kernels)
      : builder(entry.getLoc(), entry), kernels(kernels),
        converted(plan::EntryOp::create(builder, entry.getSymName(), IntegerAttr())),
        skipIfEmpty(findSkippableDispatches(entry)) {
    graph::setEntryRole(converted, entry.getRole());
    builder.createBlock(&converted.getRegion());
  }

  LogicalResult convert(Operation *op) {
    builder.setLoc(op->getLoc());
    return TypeSwitch<Operation *, LogicalResult>(op)
        .Case<arith::ConstantOp, graph::InputOp, graph::ReadOp, graph::OutputOp, graph::WriteOp,
              graph::RankOp, graph::Collective, kernel::DispatchOp>(
            [&](auto known) { return convertOp(known); })
        .Default([&](Operation *) { return op->emitOpError("is in no dispatch"); });
  }

  plan::EntryOp getConverted() const { return converted; }

private:
  static plan::BufferType getBufferType(Value tensor) {
    return plan::BufferType::get(tensor.getContext(), cast<RankedTensorType>(tensor.getType()));
  }

  plan::AllocOp allocate(plan::BufferType type) {
    return plan::AllocOp::create(builder, type, IntegerAttr(), StringAttr(), StringAttr());
  }

  plan::AllocOp allocate(Value tensor) {
    plan::AllocOp buffer = allocate(getBufferType(tensor));
    buffers.map(tensor, buffer);
    return buffer;
  }

  SmallVector<Value> lookUp(ValueRange values) const {
    return llvm::map_to_vector(values, [&](Value value) { return buffers.lookup(value); });
  }

  void mapToGlobal(Value tensor, FlatSymbolRefAttr global) {
    buffers.map(tensor, plan::AddressOp::create(builder, getBufferType(tensor), global));
  }

  LogicalResult convertOp(arith::ConstantOp op) {
    builder.clone(*op, buffers);
    return success();
  }

  LogicalResult convertOp(graph::RankOp op) {
    builder.clone(*op, buffers);
    return success();
  }

  LogicalResult convertOp(graph::InputOp op) {
    allocate(op).setInputAttr(op.getPortAttr());
    return success();
  }

  LogicalResult convertOp(graph::ReadOp op) {
    mapToGlobal(op, op.getGlobalAttr());
    return success();
  }

  LogicalResult convertOp(graph::OutputOp op) {
    auto buffer = buffers.lookup(op.getValue()).getDefiningOp<plan::AllocOp>();
    if (!buffer || buffer.getOutput())
      return op.emitOpError("wants a value of its own in the arena");
    buffer.setOutputAttr(op.getPortAttr());
    return success();
  }

  LogicalResult convertOp(graph::WriteOp op) {
    auto address = buffers.lookup(op.getValue()).getDefiningOp<plan::AddressOp>();
    if (!address || address.getGlobal() != op.getGlobal())
      return op.emitOpError("wants a value that a dispatch can leave in the global");
    return success();
  }

  LogicalResult convertOp(kernel::DispatchOp op) {
    for (OpResult result : op.getResults())
      if (failed(placeResult(op, result)))
        return failure();
    plan::LaunchOp::create(builder, kernels.intern(op, converted).getSymName(),
                           lookUp(op.getInputs()), lookUp(op.getOutputs()), skipIfEmpty.lookup(op));
    return success();
  }

  LogicalResult convertOp(graph::Collective op) {
    for (Value result : op->getResults())
      if (!placeInGlobal(result))
        graph::setLabel(allocate(result), graph::getLabel(op));
    auto start = plan::CollectiveOp::create(
        builder, *plan::symbolizeCollectiveKind(op->getName().stripDialect()), op.getAxis(),
        /*wait=*/false, lookUp(op->getOperands()), lookUp(op->getResults()), /*dimension=*/0,
        /*skip_if_empty=*/nullptr);
    if (auto sum = dyn_cast<graph::AllReduceOp>(*op))
      start.setSkipIfEmptyAttr(sum.getSkipIfEmptyAttr());
    else if (auto gather = dyn_cast<graph::AllGatherOp>(*op))
      describeShards(start, gather.getType(), gather.getInput().getType(), gather.getDimension());
    else if (auto scatter = dyn_cast<graph::ReduceScatterOp>(*op))
      describeShards(start, scatter.getInput().getType(), scatter.getType(),
                     scatter.getDimension());
    return success();
  }

  /// Adds a staging buffer with one row for each rank's shard, unless the whole tensor already has
  /// that layout.
  void describeShards(plan::CollectiveOp start, RankedTensorType whole, RankedTensorType shard,
                      int64_t dimension) {
    start.setDimension(dimension);
    graph::MeshAttr mesh = graph::getMesh(start);
    int64_t ranks = start.getAxis() == graph::Axis::Tensor ? mesh.getTensor() : mesh.getData();
    if (dimension == 0 && whole.getDimSize(0) == ranks * shard.getDimSize(0))
      return;
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(start);
    int64_t elements = ShapedType::getNumElements(graph::getBoundShape(shard));
    auto shards = RankedTensorType::get({ranks, elements}, shard.getElementType());
    start.getOutputsMutable().append(
        allocate(plan::BufferType::get(builder.getContext(), shards)).getResult());
  }

  /// Places a result in the global that it is written to, if there is one.
  bool placeInGlobal(Value result) {
    auto write = llvm::find_if(result.getUsers(), llvm::IsaPred<graph::WriteOp>);
    if (write != result.user_end())
      mapToGlobal(result, cast<graph::WriteOp>(*write).getGlobalAttr());
    return write != result.user_end();
  }

  /// A result is placed in the operand that it updates in place, or in the global that it is
  /// written to, or else in a new buffer.
  LogicalResult placeResult(kernel::DispatchOp op, OpResult result) {
    Block &body = *op.getBody();
    if (BlockArgument argument = kernel::getOverwrittenArgument(body, result.getResultNumber())) {
      Value old = op.getOperand(argument.getArgNumber());
      if (llvm::any_of(old.getUsers(), [&](Operation *user) { return op->isBeforeInBlock(user); }))
        return op.emitOpError("overwrites a tensor that is still needed");
      buffers.map(result, buffers.lookup(old));
      return success();
    }
    if (placeInGlobal(result))
      return success();
    auto yielded = cast<OpResult>(body.getTerminator()->getOperand(result.getResultNumber()));
    plan::AllocOp buffer = allocate(result);
    if (yielded.getResultNumber() == 0)
      graph::setLabel(buffer, graph::getLabel(yielded.getOwner()));
    return success();
  }

  ImplicitLocOpBuilder builder;
  KernelTable &kernels;
  plan::EntryOp converted;
  DenseMap<Operation *, graph::RowsAttr> skipIfEmpty;
  IRMapping buffers;
};

struct ConvertToPlan : impl::ConvertToPlanBase<ConvertToPlan> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    KernelTable kernels(symbols);
    // A state without a role is a converted weight if only `bind` writes it. Otherwise it is
    // mutable, like a key-value cache.
    DenseSet<StringRef> updated;
    getOperation().walk([&](graph::WriteOp write) {
      if (write->getParentOfType<graph::EntryOp>().getRole() != graph::EntryRole::Bind)
        updated.insert(write.getGlobal());
    });
    for (Operation &op : llvm::make_early_inc_range(*getOperation().getBody())) {
      ImplicitLocOpBuilder builder(op.getLoc(), &op);
      if (auto parameter = dyn_cast<graph::ParameterOp>(op)) {
        plan::GlobalOp::create(builder, parameter.getSymName(), plan::Storage::Checkpoint,
                               parameter.getType(), graph::RoleAttr(), parameter.getParts(),
                               IntegerAttr(), parameter.getSplitAttr());
      } else if (auto state = dyn_cast<graph::StateOp>(op)) {
        bool isBound = state.getRole() ? state.getRole() == graph::Role::Master
                                       : !updated.contains(state.getSymName());
        plan::GlobalOp::create(builder, state.getSymName(),
                               isBound ? plan::Storage::Weights : plan::Storage::State,
                               state.getType(), state.getRoleAttr(), state.getPartsAttr(),
                               IntegerAttr(), IntegerAttr());
      } else if (auto entry = dyn_cast<graph::EntryOp>(op)) {
        EntryConverter converter(entry, kernels);
        for (Operation &step : *entry.getBody())
          if (failed(converter.convert(&step)))
            return signalPassFailure();
        insertWaits(converter.getConverted());
      } else {
        continue;
      }
      symbols.erase(&op);
    }
  }
};

} // namespace
} // namespace kiln
