// Builds the graph ops of convolutions, their norm, and caches.
#include "compiler/frontend/SignalLayers.h"

#include <cmath>

using namespace mlir;

namespace kiln {

graph::RowsAttr getSignalRows(GraphBuilder &b, StringRef name, int64_t bound) {
  return graph::RowsAttr::get(b.getContext(), name, bound);
}

Value convolve(const Module &m, Value input, const Convolution &form, graph::RowsAttr rows) {
  using enum pef::Initializer;
  GraphBuilder &b = m.builder();
  int64_t inputs = getWidth(input) / form.groups;
  Value weight =
      m.parameter(form.hasWeightNorm ? "parametrizations.weight.original1" : "weight",
                  {form.channels, inputs, form.taps}, Normal, {form.channels * inputs, form.taps});
  Value gain, length;
  if (form.hasWeightNorm)
    gain = m.parameter("parametrizations.weight.original0", {1, 1, form.taps}, Ones, form.taps);
  Value bias =
      form.hasBias
          ? m.parameter("bias", {form.channels}, Zeros)
          : graph::ZerosOp::create(b, RankedTensorType::get(form.channels, b.getF32Type()));
  if (form.padding > 0)
    length = b.getInput("padded_rows", RankedTensorType::get({}, b.getI32Type()));
  auto op =
      graph::ConvOp::create(b, graph::getRowsType(rows, form.channels, b.getF32Type()), input,
                            weight, bias, gain, length, form.stride, form.padding, form.groups);
  return b.placeOutput(op, {m.getPath(), OpKind::Linear});
}

Value normalizeChannels(const Module &m, Value input, double epsilon) {
  Value weight = m.parameter("weight", {getWidth(input)}, pef::Initializer::Ones);
  Value bias = m.parameter("bias", {getWidth(input)}, pef::Initializer::Zeros);
  GraphBuilder &b = m.builder();
  auto op = graph::ColumnNormOp::create(b, input, weight, bias, b.getF32FloatAttr(epsilon));
  return b.placeOutput(op, {m.getPath(), OpKind::LayerNorm});
}

Value attendWithProjections(const Module &m, Value x, int64_t heads, bool keysHaveBias) {
  Value query = m["q_proj"].linear(x, getWidth(x));
  Value key = m["k_proj"].linear(x, getWidth(x), keysHaveBias);
  Value value = m["v_proj"].linear(x, getWidth(x));
  return m["out_proj"].linear(m.attention(query, key, value, {heads}), getWidth(x));
}

static Value readCache(const Module &m, int64_t rows, int64_t width) {
  GraphBuilder &b = m.builder();
  auto type = RankedTensorType::get({rows, width}, b.getF32Type());
  Operation *entry = b.getInsertionBlock()->getParentOp();
  if (!SymbolTable::lookupSymbolIn(entry->getParentOp(), m.getPath())) {
    auto front = OpBuilder::atBlockBegin(entry->getBlock());
    graph::StateOp::create(front, b.getLoc(), m.getPath(), type, /*role=*/nullptr,
                           /*parts=*/nullptr);
  }
  return graph::ReadOp::create(b, type, m.getPath());
}

KeyValueCache::KeyValueCache(const Module &m, int64_t rows, int64_t width)
    : m(m), keys(readCache(m["key_cache"], rows, width)),
      values(readCache(m["value_cache"], rows, width)) {}

void KeyValueCache::store(Value indices, Value newKeys, Value newValues) {
  GraphBuilder &b = m.builder();
  for (auto [cache, rows] : {std::pair{&keys, newKeys}, {&values, newValues}}) {
    StringRef name = cache->getDefiningOp<graph::ReadOp>().getGlobal();
    *cache = graph::ScatterAddOp::create(b, *cache, indices, rows, /*skipped_row=*/nullptr);
    graph::WriteOp::create(b, name, *cache);
  }
}

Value KeyValueCache::attend(Value query, Value spans, int64_t heads, int64_t length) const {
  GraphBuilder &b = m.builder();
  int64_t size = getWidth(query) / heads;
  auto geometry = graph::HeadsAttr::get(b.getContext(), heads, size, length, /*causal=*/false);
  return graph::CachedAttentionOp::create(b, query, keys, values, spans, geometry,
                                          b.getF32FloatAttr(1 / std::sqrt(size)));
}

} // namespace kiln
