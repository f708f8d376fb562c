// Computes an attention's three projections with one linear op, so that the input is read once.
// The parameters are stacked where they are stored. Only where some of the three lack a bias, as
// Whisper's keys do, are the biases concatenated.
#include "dialects/graph/Annotations.h"
#include "passes/DeadOps.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_FUSEQKV
#include "passes/Passes.h.inc"

namespace {

class FuseQkv : public impl::FuseQkvBase<FuseQkv> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SetVector<Operation *> stacked;
    getOperation().walk([&](graph::AttentionOp attention) {
      SmallVector<graph::LinearOp> linears = findProjections(attention, symbols);
      if (!linears.empty())
        fuse(attention, linears, symbols, stacked);
    });
    eraseDeadOps(getOperation());
    for (Operation *parameter : stacked)
      symbols.erase(parameter);
  }

  /// The parameter that `value` reads, if nothing else uses the value.
  static graph::ParameterOp getOwnParameter(Value value, SymbolTable &symbols) {
    auto read = value.getDefiningOp<graph::ReadOp>();
    return read && value.hasOneUse() ? symbols.lookup<graph::ParameterOp>(read.getGlobal())
                                     : nullptr;
  }

  /// Whether the bias stands for none. A tensor rank has a share of it.
  static bool isAbsent(Value bias) {
    if (auto share = bias.getDefiningOp<graph::AllSliceOp>())
      bias = share.getInput();
    return bias.getDefiningOp<graph::ZerosOp>() != nullptr;
  }

  /// The three linear ops behind an attention, or none if they cannot be fused.
  static SmallVector<graph::LinearOp> findProjections(graph::AttentionOp attention,
                                                      SymbolTable &symbols) {
    auto linears = llvm::map_to_vector(attention.getProjections(), [](Value projection) {
      return projection.getDefiningOp<graph::LinearOp>();
    });
    auto isFusable = [&](graph::LinearOp linear) {
      return linear && linear->hasOneUse() && linear.getInput() == linears[0].getInput() &&
             graph::getDecisions(linear) == graph::getDecisions(linears[0]) &&
             graph::getDecisions(linear).getFuseQkv() &&
             getOwnParameter(linear.getWeight(), symbols) &&
             (isAbsent(linear.getBias()) || getOwnParameter(linear.getBias(), symbols));
    };
    if (linears.size() != 3 || !llvm::all_of(linears, isFusable))
      linears.clear();
    return linears;
  }

  static void fuse(graph::AttentionOp attention, ArrayRef<graph::LinearOp> linears,
                   SymbolTable &symbols, SetVector<Operation *> &stacked) {
    Location location = FusedLoc::get(
        attention.getContext(),
        llvm::map_to_vector(linears, [](graph::LinearOp linear) { return linear.getLoc(); }));
    ImplicitLocOpBuilder builder(location, attention);
    auto readStack = [&](ArrayRef<Value> values) -> Value {
      auto parts =
          llvm::map_to_vector(values, [&](Value value) { return getOwnParameter(value, symbols); });
      stacked.insert_range(parts);
      graph::ParameterOp stack = getOrCreateStack(parts, location, symbols);
      return graph::ReadOp::create(builder, stack.getType(), stack.getSymName());
    };
    SmallVector<Value> weights, biases;
    for (graph::LinearOp linear : linears) {
      weights.push_back(linear.getWeight());
      biases.push_back(linear.getBias());
    }
    int64_t width = 3 * attention.getHeads().getWidth();
    auto biasType = RankedTensorType::get(width, builder.getF32Type());
    Value weight = readStack(weights), bias;
    if (llvm::none_of(biases, isAbsent))
      bias = readStack(biases);
    else if (llvm::all_of(biases, isAbsent))
      bias = graph::ZerosOp::create(builder, biasType);
    else
      bias = graph::ConcatOp::create(builder, biasType, biases);

    graph::LinearOp query = linears[0];
    Type type = graph::getRowsType(graph::getRows(query.getType()), width, builder.getF32Type());
    auto fused = graph::LinearOp::create(builder, type, query.getInput(), weight, bias);
    graph::setDecisions(fused, graph::getDecisions(query));
    attention.getProjectionsMutable().assign(fused.getResult());
  }

  /// Entry points that compute the same layer share its stack.
  static graph::ParameterOp getOrCreateStack(MutableArrayRef<graph::ParameterOp> parameters,
                                             Location location, SymbolTable &symbols) {
    graph::ParameterOp first = parameters[0];
    std::string name = (first.getSymName() + ".qkv").str();
    if (auto stack = symbols.lookup<graph::ParameterOp>(name))
      return stack;

    SmallVector<Attribute> parts;
    for (graph::ParameterOp parameter : parameters)
      llvm::append_range(parts, parameter.getParts());
    SmallVector<int64_t> shape(first.getType().getShape());
    shape[0] *= parameters.size();

    graph::ParameterOp stack = first.clone();
    stack->setLoc(location);
    stack.setSymName(name);
    stack.setType(first.getType().clone(shape));
    stack.setPartsAttr(ArrayAttr::get(first.getContext(), parts));
    symbols.insert(stack, first->getIterator());
    return stack;
  }
};

} // namespace
} // namespace kiln
