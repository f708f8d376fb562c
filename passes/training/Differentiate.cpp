// Reverse-mode differentiation of the losses in the entry point `accumulate`, or of the seeds in
// `autograd`. An op's backward is
// built as soon as the backward of all its users has been. So if some ops feed only one loss, as in
// a loss window, their backward comes right after that loss. The gradients of parameters are
// accumulated in place, in states.
#include "dialects/graph/Annotations.h"
#include "dialects/graph/Backward.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"
#include "passes/States.h"

#include <queue>

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "passes/Passes.h.inc"

namespace {

class Differentiator : public graph::Backward {
public:
  Differentiator(graph::EntryOp entry, SymbolTable &symbols)
      : Backward(entry.getLoc(), entry.getContext()), body(*entry.getBody()), symbols(symbols) {}

  LogicalResult run() {
    findActiveValues();
    SmallVector<Operation *> forward(llvm::make_pointer_range(body));
    if (failed(countUses(forward)))
      return failure();
    for (Operation *op : forward) {
      if (!isa<graph::Loss>(op) || !isActive(op))
        continue;
      setInsertionPointAfter(op);
      for (ready.push(positions[op]); !ready.empty();) {
        Operation *next = forward[ready.top()];
        ready.pop();
        applyRule(next);
      }
    }
    setInsertionPointToEnd(&body);
    for (auto [read, state] : states)
      graph::WriteOp::create(*this, state.getSymName(), gradients[read]);
    for (auto seed : llvm::make_early_inc_range(body.getOps<graph::SeedOp>()))
      seed.erase();
    for (auto watch : llvm::make_early_inc_range(body.getOps<graph::WatchOp>()))
      outputGradient(watch);
    return success();
  }

  Value getGradient() const override { return gradients.lookup(current->getResult(0)); }

  void add(Value operand, Value term) override {
    if (!active.contains(operand))
      return;
    Value sum = getSum(operand);
    if (!sum && isSharedPadding(operand)) {
      // The zeros come first, so that the first term's launch can add to them.
      InsertionGuard guard(*this);
      setInsertionPoint(term.getDefiningOp());
      sum = graph::ZerosOp::create(*this, operand.getType());
    }
    if (states.contains(operand) || isSharedPadding(operand))
      term = graph::AccumulateOp::create(*this, sum, term);
    else if (sum)
      term = addGradients(operand, sum, term);
    gradients[operand] = term;
  }

  void addRows(Value operand, Value indices, Value rows, IntegerAttr skippedRow) override {
    if (!active.contains(operand))
      return;
    // Scattering works in place. A gradient built from other terms may also be another value's
    // gradient, so it must not be overwritten.
    Value sum = getSum(operand);
    if (sum && !states.contains(operand) && scatters.lookup(operand) != sum) {
      Value zeros = graph::ZerosOp::create(*this, operand.getType());
      return add(operand, graph::ScatterAddOp::create(*this, zeros, indices, rows, skippedRow));
    }
    if (!sum)
      sum = graph::ZerosOp::create(*this, operand.getType());
    gradients[operand] = graph::ScatterAddOp::create(*this, sum, indices, rows, skippedRow);
    scatters[operand] = gradients[operand];
  }

private:
  /// Whether this is a padded weight that several windows of a loss use. Like a parameter's, its
  /// gradient is accumulated in place, so that an empty window can be skipped.
  static bool isSharedPadding(Value value) {
    return value.getDefiningOp<graph::ResizeOp>() && !value.hasOneUse();
  }

  /// The gradient of a residual stream is stored like the stream.
  Value addGradients(Value operand, Value sum, Value term) {
    auto total = graph::AddOp::create(*this, sum, term);
    for (Operation *user : operand.getUsers())
      if (isa<graph::AddOp>(user) && graph::getDecisions(user).getResidual())
        graph::setDecisions(total, graph::getDecisions(user));
    return total;
  }

  /// The port gets a copy, since the gradient may be another port's too.
  void outputGradient(graph::WatchOp watch) {
    setLoc(watch.getLoc());
    Value sum = gradients.lookup(watch);
    Operation *copy = sum ? graph::DetachOp::create(*this, sum).getOperation()
                          : graph::ZerosOp::create(*this, watch.getType());
    graph::markBackward(copy);
    graph::OutputOp::create(*this, watch.getPort(), copy->getResult(0));
    watch.replaceAllUsesWith(watch.getInput());
    watch.erase();
  }

  bool isActive(Operation *op) const {
    return llvm::any_of(op->getOperands(), [&](Value operand) { return active.contains(operand); });
  }

  /// A tied parameter is frozen if any of its users freezes it.
  bool isTrained(graph::ReadOp read) const {
    auto freezes = [](Operation *user) { return graph::getDecisions(user).getFreeze(); };
    auto parameter = symbols.lookup<graph::ParameterOp>(read.getGlobal());
    return !(parameter && parameter.getFrozen()) && llvm::none_of(read->getUsers(), freezes);
  }

  /// A value is active if it holds floats and depends on a trained parameter or a watched input.
  void findActiveValues() {
    for (auto [position, op] : llvm::enumerate(body)) {
      positions[&op] = position;
      auto read = dyn_cast<graph::ReadOp>(op);
      if (read ? !isTrained(read)
               : isa<graph::DetachOp>(op) || !(isa<graph::WatchOp>(op) || isActive(&op)))
        continue;
      for (Value result : op.getResults())
        if (isa<FloatType>(getElementTypeOrSelf(result)))
          active.insert(result);
    }
  }

  /// Counts, for each active value, the uses through which a loss depends on it.
  LogicalResult countUses(ArrayRef<Operation *> forward) {
    for (Operation *op : llvm::reverse(forward)) {
      if (!isActive(op) || (!isa<graph::Loss>(op) && !pendingUses.contains(op)))
        continue;
      if (!isa<graph::Differentiable>(op))
        return op->emitOpError("has no gradient rule");
      for (Value operand : op->getOperands())
        if (active.contains(operand))
          ++pendingUses[operand.getDefiningOp()];
    }
    return success();
  }

  void applyRule(Operation *op) {
    current = op;
    setLoc(op->getLoc());
    Operation *last = &*std::prev(getInsertionPoint());
    cast<graph::Differentiable>(op).differentiate(*this);
    for (Operation &made : llvm::make_range(std::next(last->getIterator()), getInsertionPoint())) {
      if (!graph::getDecisions(&made).getResidual())
        graph::setDecisions(&made, graph::getDecisions(op));
      graph::markBackward(&made);
    }
    for (Value operand : op->getOperands()) {
      Operation *producer = operand.getDefiningOp();
      if (active.contains(operand) && --pendingUses[producer] == 0 &&
          !isa<graph::ReadOp, graph::WatchOp>(producer))
        ready.push(positions[producer]);
    }
  }

  /// The sum of a value's gradient terms so far. For a parameter it starts from the gradient that
  /// earlier micro-batches accumulated.
  Value getSum(Value value) {
    auto read = value.getDefiningOp<graph::ReadOp>();
    if (read && !states.contains(value)) {
      auto parameter = symbols.lookup<graph::ParameterOp>(read.getGlobal());
      graph::StateOp state = declareState(symbols, parameter, graph::Role::Gradient);
      states[value] = state;
      gradients[value] = graph::ReadOp::create(*this, state.getType(), state.getSymName());
    }
    return gradients.lookup(value);
  }

  Block &body;
  SymbolTable &symbols;
  DenseSet<Value> active;
  DenseMap<Operation *, size_t> positions;
  DenseMap<Operation *, int> pendingUses;
  /// The positions of the ops whose gradient is complete, latest first.
  std::priority_queue<size_t> ready;
  Operation *current = nullptr;
  DenseMap<Value, Value> gradients;
  /// For each value, the last scatter into a buffer that no other gradient uses.
  DenseMap<Value, Value> scatters;
  llvm::MapVector<Value, graph::StateOp> states;
};

struct Differentiate : impl::DifferentiateBase<Differentiate> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    auto entry = graph::EntryOp::findDifferentiated(getOperation());
    if (entry && failed(Differentiator(entry, symbols).run()))
      return signalPassFailure();
    eraseDeadOps(getOperation());
  }
};

} // namespace
} // namespace kiln
