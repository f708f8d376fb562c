// Computes an attention's three projections with one linear op, so that the input is read once. The
// three parameters are replaced by one stacked parameter. If only some projections have a bias, as
// in Whisper, a `concat` op builds the stacked bias instead.
#include "dialects/graph/Annotations.h"
#include "dialects/graph/Primitives.h"
#include "passes/DeadOps.h"
#include "passes/DecisionReport.h"
#include "passes/Passes.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_FUSEQKV
#include "passes/Passes.h.inc"

namespace {

/// The linear op that computes `value`, or null. It looks through what `partition` and `apply-lora`
/// put after that op, and through the norms and rotations of heads.
graph::LinearOp findProjection(Value value) {
  Operation *op = value.getDefiningOp();
  while (isa<graph::AllSliceOp, graph::Collective, graph::RotaryOp, graph::ReshapeOp,
             graph::ElementwiseOp, graph::RepeatHeadsOp, graph::AddOp>(op) &&
         op->getNumOperands() > 0)
    op = op->getOperand(0).getDefiningOp();
  return dyn_cast<graph::LinearOp>(op);
}

/// A projection as a linear op's result and the term that is added to it, which may be null.
std::pair<Value, Value> splitUpdate(Value projection) {
  auto sum = projection.getDefiningOp<graph::AddOp>();
  if (sum && sum->hasOneUse())
    return {sum.getLhs(), sum.getRhs()};
  return {projection, nullptr};
}

/// The linear ops behind `values` that ask to be fused.
SmallVector<graph::LinearOp> findFusionRequests(ValueRange values) {
  return llvm::filter_to_vector(
      llvm::map_range(values, findProjection),
      [](graph::LinearOp linear) { return linear && graph::getDecisions(linear).getFuseQkv(); });
}

void declineFusion(ValueRange projections, StringRef obstacle) {
  for (graph::LinearOp linear : findFusionRequests(projections))
    reportDeclined(linear, "fuse_qkv", "false", obstacle);
}

/// Reports on the projections that feed anything other than a fused attention.
void reportSeparateProjections(Operation *op) {
  constexpr StringLiteral unfused = "its attention is unfused";
  // With a cache, the keys and values may come from other rows or other calls than the queries. The
  // setting does not apply there, so a rule that asks for it everywhere is not an error.
  auto reportCached = [](Value projection) {
    for (graph::LinearOp linear : findFusionRequests(projection))
      reportApplied(linear, "fuse_qkv", "false",
                    "its attention reads keys and values from a cache");
  };
  if (auto scores = dyn_cast<graph::ScoresOp>(op); scores && scores.getSpans())
    declineFusion({scores.getQuery(), scores.getKey()}, unfused);
  else if (auto pv = dyn_cast<graph::PvOp>(op))
    declineFusion(pv.getValue(), unfused);
  else if (auto cached = dyn_cast<graph::AttentionOp>(op); cached && cached.readsCache())
    reportCached(cached.getProjections()[0]);
  else if (auto store = dyn_cast<graph::ScatterAddOp>(op);
           store && llvm::any_of(op->getUsers(), llvm::IsaPred<graph::WriteOp>))
    reportCached(store.getRows());
}

/// The tensor whose three equal slices the projections are, or null. Some models stack them.
Value findStack(ValueRange projections) {
  Value stack;
  for (auto [part, projection] : llvm::enumerate(projections)) {
    auto slice = projection.getDefiningOp<graph::SliceOp>();
    uint64_t width = slice ? slice.getType().getDimSize(1) : 0;
    if (!slice || slice.getFirst() != part * width || (stack && slice.getInput() != stack) ||
        std::cmp_not_equal(slice.getInput().getType().getDimSize(1), 3 * width))
      return nullptr;
    stack = slice.getInput();
  }
  return stack;
}

/// The same if the queries and the keys are rotated by the same angles, which one op then does in
/// the stack.
Value findRotatedStack(graph::AttentionOp attention) {
  ValueRange projections = attention.getProjections();
  auto query = projections[0].getDefiningOp<graph::RotaryOp>();
  auto key = projections[1].getDefiningOp<graph::RotaryOp>();
  if (!query || !key || query.getCosines() != key.getCosines() ||
      query.getSines() != key.getSines() || query.getInverse() || key.getInverse() ||
      query.getHeads() != key.getHeads() ||
      std::cmp_not_equal(2 * graph::getColumns(query.getCosines()) * query.getHeads(),
                         graph::getColumns(query)))
    return nullptr;
  Value stack = findStack({query.getInput(), key.getInput(), projections[2]});
  if (!stack)
    return nullptr;
  auto both = cast<graph::RotaryOp>(OpBuilder(attention).clone(*query));
  both.getInputMutable().set(stack);
  both.getResult().setType(cast<RankedTensorType>(stack.getType()));
  both.setHeads(2 * query.getHeads());
  return both;
}

class FuseQkv : public impl::FuseQkvBase<FuseQkv> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SetVector<Operation *> stacked;
    getOperation().walk(reportSeparateProjections);
    getOperation().walk([&](graph::AttentionOp attention) {
      ValueRange projections = attention.getProjections();
      if (projections.size() != 3 || attention.readsCache())
        return;
      if (Value stack = findStack(projections))
        return attention.getProjectionsMutable().assign(stack);
      if (Value stack = findRotatedStack(attention))
        return attention.getProjectionsMutable().assign(stack);
      if (StringRef obstacle = findObstacle(projections, symbols); !obstacle.empty())
        return declineFusion(projections, obstacle);
      SmallVector<graph::LinearOp> linears = findFusionRequests(projections);
      for (graph::LinearOp linear : linears)
        reportApplied(linear, "fuse_qkv", "true");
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

  static bool isFrozen(Value value, SymbolTable &symbols) {
    graph::ParameterOp parameter = getOwnParameter(value, symbols);
    return parameter && parameter.getFrozen();
  }

  /// Whether the bias is the zeros that stand in for a missing one, or a shard of them.
  static bool isAbsent(Value bias) {
    if (auto shard = bias.getDefiningOp<graph::AllSliceOp>())
      bias = shard.getInput();
    return bias.getDefiningOp<graph::ZerosOp>() != nullptr;
  }

  /// Why the query, key and value cannot come from one linear op, or an empty string.
  static StringRef findObstacle(ValueRange projections, SymbolTable &symbols) {
    auto linears = llvm::map_to_vector(projections, findProjection);
    if (llvm::is_contained(linears, graph::LinearOp()))
      return "its query, key and value do not all come from linear ops";
    if (!llvm::all_equal(llvm::map_to_vector(linears, graph::getDecisions)))
      return "the decisions for its query, key and value differ";
    if (graph::getDecisions(linears[0]).getShard() == graph::Shard::Row)
      return "its query, key and value are sharded by row";
    if (!llvm::all_equal(projections.getTypes()))
      return "its keys and values have fewer heads than its queries";
    for (auto [linear, projection] : llvm::zip_equal(linears, projections)) {
      if (projection.getDefiningOp<graph::RotaryOp>())
        return "its queries and keys are rotated one by one";
      if (splitUpdate(projection).first != linear.getResult())
        return "its query, key and value are not sharded as its heads are";
      if (linear.getInput() != linears[0].getInput())
        return "its query, key and value have different inputs";
      if (!linear->hasOneUse() || !getOwnParameter(linear.getWeight(), symbols) ||
          !(isAbsent(linear.getBias()) || getOwnParameter(linear.getBias(), symbols)))
        return "other ops use its projections or their parameters";
      for (size_t operand : {1, 2})
        if (isFrozen(linear->getOperand(operand), symbols) !=
            isFrozen(linears[0]->getOperand(operand), symbols))
          return "only some of its projections' parameters are trained";
    }
    return "";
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
    auto place = [&](Operation *op) {
      graph::setDecisions(op, graph::getDecisions(query));
      return op->getResult(0);
    };
    auto updates = llvm::map_to_vector(attention.getProjections(),
                                       [](Value value) { return splitUpdate(value).second; });
    Value update;
    if (llvm::any_of(updates, [](Value part) { return part != nullptr; })) {
      for (Value &part : updates)
        part = part ? part : place(graph::ZerosOp::create(builder, query.getType()));
      update = place(graph::ConcatOp::create(builder, type, updates));
    }
    Value fused = place(graph::LinearOp::create(builder, type, query.getInput(), weight, bias));
    if (update)
      fused = place(graph::AddOp::create(builder, fused, update));
    attention.getProjectionsMutable().assign(fused);
  }

  /// Entry points that compute the same layer use the same stacked parameter.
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
