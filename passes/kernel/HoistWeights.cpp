// Moves all work on parameters alone, such as rounding and packing, into the entry point `bind`.
// The other entry points read its results, so no weight's value is ever part of their code. In
// training the results would go stale, so `bind` only copies each parameter into its master.
#include "passes/DeadOps.h"
#include "passes/Passes.h"
#include "passes/States.h"
#include "passes/kernel/Generics.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_HOISTWEIGHTS
#include "passes/Passes.h.inc"

namespace {

/// The op's operands, and the values that its body takes from outside.
SetVector<Value> getAllInputs(Operation *op) {
  SetVector<Value> inputs(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

/// The scalar that chose which part of a parameter a value holds, such as a group's, or null.
Attribute findChoice(Value value) {
  if (auto constant = value.getDefiningOp<arith::ConstantOp>())
    return constant.getValue();
  for (Value input : getAllInputs(value.getDefiningOp()))
    if (Attribute choice = findChoice(input))
      return choice;
  return nullptr;
}

class WeightHoister {
public:
  WeightHoister(ModuleOp module, bool keepMasters)
      : symbols(module), bind(module.getLoc(), module), keepMasters(keepMasters) {
    bind.setInsertionPointToEnd(module.getBody());
    auto entry = graph::EntryOp::create(bind, "bind");
    bind.createBlock(&entry.getRegion());
  }

  void hoistFrom(graph::EntryOp entry) {
    for (Operation &op : *entry.getBody()) {
      if (graph::ParameterOp parameter = findSource(&op))
        sources[op.getResult(0)] = parameter;
      else
        op.walk([&](Operation *user) { readBoundOperands(user, &op); });
    }
    for (auto write : entry.getOps<graph::WriteOp>())
      if (auto parameter = symbols.lookup<graph::ParameterOp>(write.getGlobal()))
        write.setGlobal(findState(symbols, parameter, graph::Role::Master).getSymName());
  }

private:
  /// The parameter from which the op alone computes its result, or null.
  graph::ParameterOp findSource(Operation *op) {
    if (auto read = dyn_cast<graph::ReadOp>(op))
      return symbols.lookup<graph::ParameterOp>(read.getGlobal());
    if (keepMasters)
      return nullptr;
    SetVector<Value> inputs = getAllInputs(op);
    inputs.remove_if(
        [](Value input) { return isa<kernel::InitOp, arith::ConstantOp>(input.getDefiningOp()); });
    return isPure(op) && op->getNumResults() == 1 && inputs.size() == 1 ? sources.lookup(inputs[0])
                                                                        : nullptr;
  }

  void readBoundOperands(Operation *user, Operation *position) {
    for (OpOperand &operand : user->getOpOperands()) {
      if (!sources.contains(operand.get()))
        continue;
      graph::StateOp state = getState(operand.get());
      OpBuilder builder(position);
      operand.set(
          graph::ReadOp::create(builder, position->getLoc(), state.getType(), state.getSymName()));
    }
  }

  /// The state in which `bind` leaves this form of a parameter.
  graph::StateOp getState(Value weight) {
    graph::ParameterOp parameter = sources.lookup(weight);
    graph::StateOp &state = states[{parameter, weight.getType(), findChoice(weight)}];
    if (state)
      return state;
    state = keepMasters ? declareState(symbols, parameter, graph::Role::Master)
                        : declareBound(parameter, cast<RankedTensorType>(weight.getType()));

    bind.setLoc(parameter.getLoc());
    Value value = cloneIntoBind(weight);
    if (value.getDefiningOp<graph::ReadOp>())
      value = mapElements(bind, value.getType(), {value}, itself);
    graph::WriteOp::create(bind, state.getSymName(), value);
    return state;
  }

  graph::StateOp declareBound(graph::ParameterOp parameter, RankedTensorType type) {
    OpBuilder detached(type.getContext());
    auto state = graph::StateOp::create(detached, parameter.getLoc(),
                                        (parameter.getSymName() + ".bound").str(), type,
                                        /*role=*/nullptr, /*parts=*/nullptr);
    symbols.insert(state, std::next(parameter->getIterator()));
    return state;
  }

  Value cloneIntoBind(Value value) {
    IRMapping mapping;
    for (Value operand : getAllInputs(value.getDefiningOp()))
      mapping.map(operand, cloneIntoBind(operand));
    return bind.clone(*value.getDefiningOp(), mapping)->getResult(0);
  }

  SymbolTable symbols;
  ImplicitLocOpBuilder bind;
  bool keepMasters;
  DenseMap<Value, graph::ParameterOp> sources;
  DenseMap<std::tuple<Operation *, Type, Attribute>, graph::StateOp> states;
};

struct HoistWeights : impl::HoistWeightsBase<HoistWeights> {
  using Base::Base;

  void runOnOperation() override {
    auto entries = llvm::to_vector(getOperation().getOps<graph::EntryOp>());
    WeightHoister hoister(getOperation(), keepMasters);
    for (graph::EntryOp entry : entries)
      hoister.hoistFrom(entry);
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
