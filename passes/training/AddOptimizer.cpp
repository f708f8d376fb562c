// Adds the entry point `update`: clipping by the global norm, then AdamW on each parameter that
// has a gradient.
#include "passes/Passes.h"
#include "passes/States.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_ADDOPTIMIZER
#include "passes/Passes.h.inc"

namespace {

class UpdateBuilder {
public:
  explicit UpdateBuilder(ModuleOp module) : symbols(module), b(module.getLoc(), module) {
    for (auto parameter : module.getOps<graph::ParameterOp>())
      if (auto gradient = findState(symbols, parameter, graph::Role::Gradient))
        trained.emplace_back(parameter, gradient);
    b.setInsertionPointToEnd(module.getBody());
  }

  void build() {
    if (trained.empty())
      return;
    b.createBlock(&graph::EntryOp::create(b, "update").getRegion());
    Value factor = clip();
    for (auto [parameter, gradient] : trained)
      step(parameter, gradient, factor);
  }

private:
  Value input(StringRef port) {
    Value &value = inputs[port];
    if (!value)
      value = graph::InputOp::create(b, RankedTensorType::get({}, b.getF32Type()), port);
    return value;
  }

  Value clip() {
    Value scale = input("gradient_scale");
    Value total;
    for (auto [parameter, state] : trained) {
      b.setLoc(parameter.getLoc());
      Value gradient = graph::ReadOp::create(b, state.getType(), state.getSymName());
      Value squares = graph::SumSquaresOp::create(b, gradient, scale);
      total = total ? graph::AddOp::create(b, total, squares) : squares;
    }
    b.setLoc(b.getUnknownLoc());
    auto clipped = graph::ClipOp::create(b, total, input("max_norm"), scale);
    graph::OutputOp::create(b, "gradient_norm", clipped.getNorm());
    return clipped.getFactor();
  }

  void step(graph::ParameterOp parameter, graph::StateOp gradient, Value factor) {
    b.setLoc(parameter.getLoc());
    std::array globals{parameter.getSymName(), gradient.getSymName(),
                       declareState(symbols, parameter, graph::Role::FirstMoment).getSymName(),
                       declareState(symbols, parameter, graph::Role::SecondMoment).getSymName()};
    SmallVector<Value> operands;
    for (StringRef global : globals)
      operands.push_back(graph::ReadOp::create(b, parameter.getType(), global));
    operands.push_back(factor);
    for (StringRef port :
         {"learning_rate", "beta1", "beta2", "epsilon", "correction1", "correction2"})
      operands.push_back(input(port));
    // The vectors are the biases and the norms' weights, which do not decay.
    if (parameter.getType().getRank() > 1)
      operands.push_back(input("weight_decay"));

    auto op =
        graph::AdamWOp::create(b, SmallVector<Type>(globals.size(), parameter.getType()), operands);
    for (auto [global, value] : llvm::zip_equal(globals, op.getResults()))
      graph::WriteOp::create(b, global, value);
  }

  SymbolTable symbols;
  ImplicitLocOpBuilder b;
  SmallVector<std::pair<graph::ParameterOp, graph::StateOp>> trained;
  llvm::StringMap<Value> inputs;
};

struct AddOptimizer : impl::AddOptimizerBase<AddOptimizer> {
  void runOnOperation() override { UpdateBuilder(getOperation()).build(); }
};

} // namespace
} // namespace kiln
