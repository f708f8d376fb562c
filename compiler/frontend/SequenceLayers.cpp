// Builds the graph ops of the layers that look at other rows of a sequence.
#include "compiler/frontend/Module.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace kiln {

Value Module::attention(Value query, Value key, Value value, const SelfAttention &form,
                        Value bias) const {
  OpSite site{path, OpKind::Attention};
  Value spans = builder().getSpans();
  Value mask = b.getTokenInput("attention_mask");
  int64_t size = getWidth(query) / form.heads;
  auto heads = graph::HeadsAttr::get(b.getContext(), form.heads, size, b.getMaxSeqLength(),
                                     form.isCausal, form.window);

  auto scores =
      graph::ScoresOp::create(b, withFeatures(query, {form.heads, heads.getLength()}), query, key,
                              spans, mask, heads, b.getF32FloatAttr(1 / std::sqrt(size)));
  b.place(scores, site);
  Value biased = scores;
  if (bias) {
    biased = graph::AddOp::create(b, scores, bias);
    b.place(biased.getDefiningOp(), site);
  }
  auto softmax = graph::SoftmaxOp::create(b, biased);
  b.place(softmax, site);
  Value weights = softmax;
  if (graph::DropoutOp dropout = (*this)["dropout"].createDropout(softmax, form.dropout)) {
    b.place(dropout, site);
    weights = dropout;
  }
  return b.placeOutput(graph::PvOp::create(builder(), value.getType(), weights, value, spans, heads,
                                           b.getF32FloatAttr(1), /*transposed=*/nullptr),
                       site);
}

/// The frequencies and the angles are rounded to fp32 at the same steps as in `transformers`. At
/// large positions, more exact ones would give other answers.
RotaryAngles Module::rotaryAngles(int64_t headSize, double base) const {
  SmallVector<float> values;
  for (int64_t feature = 0; feature < headSize; feature += 2) {
    double exponent = static_cast<float>(feature) / static_cast<float>(headSize);
    values.push_back(1 / static_cast<float>(std::pow(static_cast<float>(base), exponent)));
  }
  Value positions = builder().getTokenInput("position_ids");
  auto vector = RankedTensorType::get(std::ssize(values), b.getF32Type());
  Value frequencies = graph::ConstantOp::create(b, DenseFPElementsAttr::get(vector, values));
  auto tabulate = [&]<typename Function>() -> Value {
    return graph::ElementwiseOp::create(
        b, withFeatures(positions, vector.getShape()), ValueRange{positions, frequencies},
        [](ImplicitLocOpBuilder &inner, ValueRange x) {
          Value position = arith::SIToFPOp::create(inner, inner.getF32Type(), x[0]);
          return Function::create(inner, arith::MulFOp::create(inner, position, x[1]).getResult());
        });
  };
  return {tabulate.operator()<math::CosOp>(), tabulate.operator()<math::SinOp>()};
}

Value Module::rotaryAttention(Value stacked, RotaryAngles angles, const SelfAttention &form) const {
  auto rotated =
      graph::RotaryOp::create(builder(), stacked, angles.cosines, angles.sines, 2 * form.heads);
  b.place(rotated, {path, OpKind::Attention});
  SmallVector<Value> parts = chunk(rotated, 3, OpKind::Attention);
  return attention(parts[0], parts[1], parts[2], form);
}

Value Module::distanceBias(const DistanceBuckets &form) const {
  Value columns = builder().getTokenInput("columns");
  Value spans = b.getSpans();
  Value owners = b.getTokenInput("sequence_ids");
  int64_t length = b.getMaxSeqLength();
  Value buckets = graph::DistanceBucketsOp::create(
      b, graph::getRowsType(graph::getRows(columns.getType()), length, b.getI32Type()), columns,
      spans, owners, form.limits);
  int64_t count = 2 * (std::ssize(form.limits) + 1);
  Value table = b.read(describe("weight", {count, form.heads}, pef::Initializer::Normal));
  auto op =
      graph::BucketBiasOp::create(b, withFeatures(columns, {form.heads, length}), table, buckets);
  b.place(op, {path, OpKind::Embedding});
  return op;
}

Value Module::select(Value input, Value indices) const {
  Type type = graph::withRows(input.getType(), graph::getRows(indices.getType()));
  return graph::GatherOp::create(builder(), type, input, indices, /*padding_row=*/nullptr);
}

Value Module::firstRows(Value input) const {
  Value spans = builder().getSpans();
  Type indices = graph::getRowsType(graph::getRows(spans.getType()), {}, b.getI32Type());
  return select(input, graph::FirstRowsOp::create(b, indices, spans));
}

Value Module::pool(Value input, graph::Pooling function) const {
  Value spans = builder().getSpans();
  Value owners = b.getTokenInput("sequence_ids");
  Value mask = b.getTokenInput("attention_mask");
  return graph::PoolOp::create(b, withFeatures(spans, getWidth(input)), function, input, spans,
                               owners, mask, b.getMaxSeqLength());
}

} // namespace kiln
