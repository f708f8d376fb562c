// Builds the graph ops of attention, and of the ways in which it learns of positions.
#include "compiler/frontend/Module.h"

#include "dialects/graph/Primitives.h"
#include "runtime/base/Error.h"

#include <cmath>

using namespace mlir;

namespace kiln {

using graph::Expr;

static FloatAttr getScale(GraphBuilder &b, const SelfAttention &form, int64_t size) {
  return b.getF32FloatAttr(form.scale.value_or(1 / std::sqrt(size)));
}

/// Adds a term for each key, with which a masked key's weight is exactly zero.
static RelativeTerms maskKeys(const Module &m, RelativeTerms terms, int64_t heads) {
  constexpr double maskedTerm = -1e30;
  if (terms.ofKey)
    throw badInput("this family of models does not compute a token that is not attended to, so "
                   "Kiln needs its query expansion to be attended to, or absent");
  if (!terms.ofQuery)
    terms.at = m.distanceBuckets(heads, /*reach=*/0, [](int64_t) { return 0; });
  GraphBuilder &b = m.builder();
  Value mask = b.getTokenInput("key_mask");
  int64_t buckets = terms.ofQuery ? graph::getColumns(terms.ofQuery) : 1;
  terms.ofKey = graph::map(b, withFeatures(mask, {heads, buckets}), mask,
                           [](ArrayRef<Expr> x) { return select(0 < x[0], 0.0, maskedTerm); });
  return terms;
}

Value Module::attention(Value query, Value key, Value value, const SelfAttention &form,
                        RelativeTerms terms) const {
  OpSite site{path, OpKind::Attention};
  auto place = [&](Value result) {
    b.place(result.getDefiningOp(), site);
    return result;
  };
  if (b.masksKeys())
    terms = maskKeys(*this, terms, form.heads);
  Value spans = builder().getSpans();
  Value mask = b.getTokenInput("attention_mask");
  int64_t size = getWidth(query) / form.heads;
  auto heads = graph::HeadsAttr::get(b.getContext(), form.heads, size, b.getMaxSeqLength(),
                                     form.isCausal, form.window, /*group=*/1);
  if (form.window)
    b.noteCountedRows();
  for (Value *shared : {&key, &value})
    if (shared->getType() != query.getType())
      *shared = place(graph::RepeatHeadsOp::create(b, query.getType(), *shared, size));

  Type type = withFeatures(query, {form.heads, heads.getLength()});
  Value scores = place(graph::ScoresOp::create(
      b, type, query, key, spans, mask, /*column_spans=*/nullptr, heads, getScale(b, form, size)));
  SmallVector<Value> summands{scores};
  for (auto [own, isOfKey] : {std::pair{terms.ofQuery, false}, {terms.ofKey, true}})
    if (own)
      summands.push_back(
          place(graph::RelativeOp::create(b, type, own, terms.at.buckets, terms.at.distances, spans,
                                          b.getTokenInput("sequence_ids"), isOfKey)));
  if (summands.size() > 1)
    scores = place(graph::modifyScores(
        b, summands, [](ArrayRef<Expr> x) { return llvm::sum_of(x.drop_front(), x[0]); }));

  Value weights = place(graph::SoftmaxOp::create(b, scores));
  if (graph::DropoutOp dropout = (*this)["dropout"].createDropout(weights, form.dropout))
    weights = place(dropout);
  return b.placeOutput(graph::PvOp::create(builder(), value.getType(), weights, value, spans,
                                           /*column_spans=*/nullptr, heads, b.getF32FloatAttr(1),
                                           /*transposed=*/nullptr),
                       site);
}

/// The frequencies and the angles are rounded to fp32 at the same steps as in `transformers`. At
/// large positions, more exact ones would give other answers.
RotaryAngles Module::rotaryAngles(int64_t headSize, RotaryFrequencies form) const {
  SmallVector<float> values;
  for (int64_t feature = 0; feature < headSize; feature += 2) {
    double exponent = static_cast<float>(feature) / static_cast<float>(headSize);
    values.push_back(1 / static_cast<float>(std::pow(static_cast<float>(form.base), exponent)) /
                     static_cast<float>(form.factor));
  }
  Value positions = builder().getTokenInput("position_ids");
  auto vector = RankedTensorType::get(std::ssize(values), b.getF32Type());
  Value frequencies = graph::ConstantOp::create(b, DenseFPElementsAttr::get(vector, values));
  auto tabulate = [&](Expr (*function)(Expr)) {
    return graph::map(
        b, withFeatures(positions, vector.getShape()), {positions, frequencies},
        [&](ArrayRef<Expr> x) { return function(x[0].convert(b.getF32Type()) * x[1]); });
  };
  return {tabulate(graph::cos), tabulate(graph::sin)};
}

Value Module::rotate(Value input, RotaryAngles angles) const {
  auto op = graph::RotaryOp::create(builder(), input, angles.cosines, angles.sines,
                                    getWidth(input) / (2 * getWidth(angles.cosines)));
  b.place(op, {path, OpKind::Attention});
  return op;
}

Value Module::rotaryAttention(Value stacked, RotaryAngles angles, const SelfAttention &form) const {
  Value rotated = rotate(stacked, angles);
  rotated.getDefiningOp<graph::RotaryOp>().setHeads(2 * form.heads);
  SmallVector<Value> parts = chunk(rotated, 3, OpKind::Attention);
  return attention(parts[0], parts[1], parts[2], form);
}

DistanceBuckets Module::distanceBuckets(int64_t heads, int64_t reach,
                                        function_ref<int64_t(int64_t)> getBucket) const {
  auto table = llvm::map_to_vector(llvm::seq_inclusive(-reach, reach), [&](int64_t distance) {
    return static_cast<int32_t>(getBucket(distance));
  });
  Value columns = builder().getTokenInput("columns");
  Value spans = b.getSpans(), owners = b.getTokenInput("sequence_ids");
  Type type = withFeatures(columns, {heads, b.getMaxSeqLength()}).clone(b.getI32Type());
  return {graph::DistancesOp::create(b, type, columns, spans, owners),
          graph::ConstantOp::create(b, b.getI32TensorAttr(table))};
}

Value Module::learnedTerms(int64_t buckets, int64_t heads) const {
  Value table =
      graph::transpose(b, parameter("weight", {buckets, heads}, pef::Initializer::Normal));
  b.place(table.getDefiningOp(), {path, OpKind::Embedding});
  return graph::map(b, withFeatures(b.getTokenInput("columns"), {heads, buckets}), table,
                    graph::itself);
}

Value Module::embeddingRows(int64_t count, int64_t width) const {
  Value table = parameter("weight", {count, width}, pef::Initializer::Normal);
  auto rows =
      graph::RowsAttr::get(b.getContext(), "distances", count, /*first=*/-1, /*fixed=*/true);
  auto op = graph::ReshapeOp::create(b, graph::getRowsType(rows, width, b.getF32Type()), table);
  b.place(op, {path, OpKind::Embedding});
  return op;
}

Value Module::reachedBuckets(DistanceBuckets at, bool isOfKey) const {
  Value columns = builder().getTokenInput("columns");
  Value spans = b.getSpans(), owners = b.getTokenInput("sequence_ids");
  return graph::ReachedOp::create(b, withFeatures(columns, {2}).clone(b.getI32Type()), at.buckets,
                                  columns, spans, owners, isOfKey);
}

Value Module::dotTerms(Value input, Value table, Value reached, const SelfAttention &form) const {
  int64_t size = getWidth(input) / form.heads, buckets = graph::getRows(table.getType()).getBound();
  auto heads = graph::HeadsAttr::get(b.getContext(), form.heads, size, buckets, /*causal=*/false,
                                     /*window=*/std::nullopt, /*group=*/1);
  auto op = graph::ScoresOp::create(
      builder(), withFeatures(input, {form.heads, buckets}), input, table,
      /*spans=*/nullptr, /*mask=*/nullptr, reached, heads, getScale(b, form, size));
  b.place(op, {path, OpKind::Attention});
  return op;
}

} // namespace kiln
