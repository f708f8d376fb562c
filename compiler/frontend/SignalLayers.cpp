// Builds the graph ops of convolutions, their norm, and caches.
#include "compiler/frontend/SignalLayers.h"

#include <cmath>

using namespace mlir;

namespace kiln {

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
    length = b.getRowCount(graph::getRows(input.getType()));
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

KeyValueCache::KeyValueCache(const Module &m, const Shape &shape) : m(m) {
  GraphBuilder &b = m.builder();
  auto type = RankedTensorType::get({shape.slots * shape.positions, shape.width}, b.getF32Type());
  NamedCache cache{m["key_cache"].getPath(), m["value_cache"].getPath()};
  Operation *entry = b.getInsertionBlock()->getParentOp();
  if (!SymbolTable::lookupSymbolIn(entry->getParentOp(), cache.keys)) {
    for (const std::string &name : {cache.keys, cache.values}) {
      auto front = OpBuilder::atBlockBegin(entry->getBlock());
      graph::StateOp::create(front, b.getLoc(), name, type, /*role=*/nullptr, /*parts=*/nullptr);
    }
    cache.table.kind = shape.kind;
    cache.table.slots = shape.slots;
    cache.table.positions = shape.positions;
    b.addCache(cache);
  }
  keys = graph::ReadOp::create(b, type, cache.keys);
  values = graph::ReadOp::create(b, type, cache.values);
}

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
  auto geometry = graph::HeadsAttr::get(b.getContext(), heads, size, length, /*causal=*/false,
                                        /*window=*/std::nullopt, /*group=*/1);
  auto op = graph::AttentionOp::create(
      b, query.getType(), /*log_sum_exp=*/nullptr, ValueRange{query, keys, values}, spans,
      /*mask=*/nullptr, /*rng_keys=*/nullptr, /*key=*/nullptr, /*positions=*/nullptr,
      /*buckets=*/nullptr, /*query_terms=*/nullptr, /*key_terms=*/nullptr, geometry,
      b.getF32FloatAttr(1 / std::sqrt(size)), /*rate=*/nullptr);
  return op.getResult();
}

} // namespace kiln
