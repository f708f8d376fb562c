// Moves all work on parameters alone, such as rounding and packing, into the entry point `bind`.
// The other entry points read its results, so no weight's value is ever part of their code. In
// training the results would go stale, so `bind` only copies each parameter into its master, unless
// the parameter is constant.
#include "passes/DeadOps.h"
#include "passes/Passes.h"
#include "passes/States.h"
#include "passes/kernel/Generics.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_HOISTWEIGHTS
#include "passes/Passes.h.inc"

namespace {

/// The op's operands, and the values that its body captures.
SetVector<Value> getAllInputs(Operation *op) {
  SetVector<Value> inputs(llvm::from_range, op->getOperands());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

/// Whether two values are computed from the same parameters in the same way.
bool areSameForm(Value a, Value b) {
  IRMapping inBodies;
  auto match = [&](Value left, Value right) {
    return success(isa<graph::EntryOp>(left.getParentBlock()->getParentOp())
                       ? areSameForm(left, right)
                       : inBodies.lookupOrNull(left) == right);
  };
  using Flags = OperationEquivalence::Flags;
  return a == b || OperationEquivalence::isEquivalentTo(
                       a.getDefiningOp(), b.getDefiningOp(), match,
                       [&](Value left, Value right) { inBodies.map(left, right); },
                       Flags::IgnoreLocations | Flags::IgnoreDiscardableAttrs);
}

class WeightHoister {
public:
  WeightHoister(ModuleOp module, bool keepMasters)
      : symbols(module), bind(module.getLoc(), module), keepMasters(keepMasters) {
    bind.setInsertionPointToEnd(module.getBody());
    auto entry = graph::EntryOp::create(bind, "bind", graph::EntryRole::Bind);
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
  /// A broadcast of a parameter over tokens cannot be computed in advance. A fixed row space can,
  /// but only for a CPU: `bind` runs on the host, and a GPU's matmuls are calls to a library.
  static bool canBind(Operation *op) {
    // Panels are repacked in order not to store both layouts.
    if (isa<kernel::PackOp>(op) && kernel::getPanels(op->getOperand(0).getType()))
      return false;
    graph::RowsAttr rows = graph::getRows(op->getResult(0).getType());
    return !rows || (rows.getFixed() && kernel::TargetAttr::lookup(op));
  }

  /// If the op's result depends only on parameters, the first of them. Otherwise null.
  graph::ParameterOp findSource(Operation *op) {
    if (auto read = dyn_cast<graph::ReadOp>(op))
      return symbols.lookup<graph::ParameterOp>(read.getGlobal());
    if (!isPure(op) || op->getNumResults() != 1 || !canBind(op))
      return nullptr;
    SetVector<Value> inputs = getAllInputs(op);
    inputs.remove_if(
        [](Value input) { return isa<kernel::InitOp, arith::ConstantOp>(input.getDefiningOp()); });
    if (inputs.empty())
      return findOwnerOfTable(op);
    return llvm::all_of(inputs, [&](Value input) { return findConstantSource(input); })
               ? sources.lookup(inputs[0])
               : nullptr;
  }

  /// The value's source, unless training changes or saves it.
  graph::ParameterOp findConstantSource(Value value) const {
    graph::ParameterOp parameter = sources.lookup(value);
    return parameter && (!keepMasters || parameter.getConstant()) ? parameter : nullptr;
  }

  /// A constant table, such as smoothing factors, is hoisted with the parameter that it is applied
  /// to.
  graph::ParameterOp findOwnerOfTable(Operation *op) {
    if (!isa<linalg::GenericOp>(op) || graph::getRows(op->getResult(0).getType()))
      return nullptr;
    for (Operation *user : op->getUsers())
      if (graph::ParameterOp parameter = findConstantSource(user->getOperand(0)))
        return parameter;
    return nullptr;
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

  /// The state in which `bind` stores this converted weight. Equal conversions use one state.
  graph::StateOp getState(Value weight) {
    graph::ParameterOp parameter = sources.lookup(weight);
    for (auto [form, state] : states[parameter])
      if (areSameForm(form, weight))
        return state;
    graph::StateOp state = keepMasters && weight.getDefiningOp<graph::ReadOp>()
                               ? declareState(symbols, parameter, graph::Role::Master)
                               : declareBound(parameter, cast<RankedTensorType>(weight.getType()));
    states[parameter].emplace_back(weight, state);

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
    if (Value clone = clones.lookupOrNull(value))
      return clone;
    for (Value operand : getAllInputs(value.getDefiningOp()))
      cloneIntoBind(operand);
    return bind.clone(*value.getDefiningOp(), clones)->getResult(0);
  }

  SymbolTable symbols;
  ImplicitLocOpBuilder bind;
  bool keepMasters;
  DenseMap<Value, graph::ParameterOp> sources;
  DenseMap<Operation *, SmallVector<std::pair<Value, graph::StateOp>>> states;
  IRMapping clones;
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
