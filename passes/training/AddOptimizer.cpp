// Adds the entry point `update`: clipping by the global norm, then AdamW on each parameter that has
// a gradient. With a sharded optimizer, each data-parallel rank updates its own rows of each
// matrix, and keeps only their moments.
#include "dialects/graph/Annotations.h"
#include "passes/Passes.h"
#include "passes/States.h"

#include "llvm/Support/Regex.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_ADDOPTIMIZER
#include "passes/Passes.h.inc"

namespace {

/// The Trainer of `transformers` exempts biases and norms from weight decay, and recognizes them by
/// name. So MPNet's `relative_attention_bias.weight` is exempt, though it is a matrix.
bool decays(graph::ParameterOp parameter) {
  llvm::Regex exempt(R"(bias|layernorm|rmsnorm|(^|[._])norm($|\.))", llvm::Regex::IgnoreCase);
  return !exempt.match(cast<StringAttr>(parameter.getParts()[0]).getValue());
}

class UpdateBuilder {
public:
  explicit UpdateBuilder(ModuleOp module)
      : symbols(module), b(module.getLoc(), module), mesh(graph::getMesh(module)) {
    for (auto parameter : module.getOps<graph::ParameterOp>())
      if (auto gradient = findState(symbols, parameter, graph::Role::Gradient))
        trained.emplace_back(parameter, gradient);
    b.setInsertionPointToEnd(module.getBody());
  }

  void build() {
    if (trained.empty())
      return;
    b.createBlock(&graph::EntryOp::create(b, "update", graph::EntryRole::Update).getRegion());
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

  template <typename Global>
  Value read(Global global) {
    return graph::ReadOp::create(b, global.getType(), global.getSymName());
  }

  Value clip() {
    Value scale = input("gradient_scale");
    auto squares = llvm::map_to_vector(trained, [&](auto pair) -> Value {
      b.setLoc(pair.first.getLoc());
      return graph::SumSquaresOp::create(b, read(pair.second), scale);
    });
    // Replicated and sharded parameters are summed separately, because only the second sum needs an
    // all-reduce. Adding in reverse order lets every addition fuse into the last launch, which
    // keeps the other launches independent of each other.
    Value total, sharded;
    auto addTo = [&](Value &sum, Value term) {
      sum = sum ? graph::AddOp::create(b, sum, term) : term;
    };
    b.setLoc(b.getUnknownLoc());
    for (size_t i = trained.size(); i-- > 0;)
      addTo(trained[i].first.getSplit() ? sharded : total, squares[i]);
    if (sharded)
      addTo(total, graph::AllReduceOp::sum(b, sharded));
    auto clipped = graph::ClipOp::create(b, total, input("max_norm"), scale);
    graph::OutputOp::create(b, "gradient_norm", clipped.getNorm());
    return clipped.getFactor();
  }

  void step(graph::ParameterOp parameter, graph::StateOp state, Value factor) {
    b.setLoc(parameter.getLoc());
    RankedTensorType type = parameter.getType();
    if (!mesh.getShardOptimizer() || type.getRank() == 1) {
      Value weight = read(parameter);
      graph::AdamWOp op = updateMoments(parameter, weight, read(state), factor);
      graph::WriteOp::create(b, parameter.getSymName(), op.getNewWeight());
      graph::WriteOp::create(b, state.getSymName(), op.getNewGradient());
      return;
    }
    Value rank = graph::RankOp::create(b, graph::Axis::Data);
    auto shard = [&](Value whole) -> Value {
      return graph::AllSliceOp::create(b, graph::getShardType(type, 0, mesh.getData()), whole, rank,
                                       0);
    };
    Value weight = shard(read(parameter));
    weight = updateMoments(parameter, weight, shard(read(state)), factor).getNewWeight();
    graph::WriteOp::create(b, parameter.getSymName(),
                           graph::AllGatherOp::create(b, type, weight, graph::Axis::Data, 0));
    graph::WriteOp::create(b, state.getSymName(), graph::ZerosOp::create(b, type));
  }

  /// Declares moments of the weight's type, and takes the step.
  graph::AdamWOp updateMoments(graph::ParameterOp parameter, Value weight, Value gradient,
                               Value factor) {
    auto type = cast<RankedTensorType>(weight.getType());
    graph::StateOp first = declareState(symbols, parameter, graph::Role::FirstMoment, type);
    graph::StateOp second = declareState(symbols, parameter, graph::Role::SecondMoment, type);
    SmallVector<Value> operands{weight, gradient, read(first), read(second), factor};
    for (StringRef port :
         {"learning_rate", "beta1", "beta2", "epsilon", "correction1", "correction2"})
      operands.push_back(input(port));
    if (decays(parameter))
      operands.push_back(input("weight_decay"));

    auto op = graph::AdamWOp::create(b, SmallVector<Type>(4, type), operands);
    graph::WriteOp::create(b, first.getSymName(), op.getNewFirstMoment());
    graph::WriteOp::create(b, second.getSymName(), op.getNewSecondMoment());
    return op;
  }

  SymbolTable symbols;
  ImplicitLocOpBuilder b;
  graph::MeshAttr mesh;
  SmallVector<std::pair<graph::ParameterOp, graph::StateOp>> trained;
  llvm::StringMap<Value> inputs;
};

struct AddOptimizer : impl::AddOptimizerBase<AddOptimizer> {
  void runOnOperation() override { UpdateBuilder(getOperation()).build(); }
};

} // namespace
} // namespace kiln
