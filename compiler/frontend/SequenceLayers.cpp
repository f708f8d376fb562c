// Builds the graph ops of the layers, other than attention, that look at other rows of a sequence.
#include "compiler/frontend/Module.h"

#include "dialects/graph/Primitives.h"

using namespace mlir;

namespace kiln {

using graph::Expr;

Value Module::convolution(Value input, int64_t taps) const {
  int64_t width = getWidth(input);
  Value weight =
      parameter("weight", {width, width, taps}, pef::Initializer::Normal, {width, width * taps});
  Value spans = b.getSpans(), owners = b.getTokenInput("sequence_ids");
  Value mask = b.getTokenInput("attention_mask");
  b.noteCountedRows();
  auto neighbours = llvm::map_to_vector(llvm::seq(taps), [&](int64_t tap) -> Value {
    return graph::ShiftOp::create(b, input, spans, owners, mask, tap - taps / 2);
  });
  // The weight has the taps of each channel side by side.
  Value windows =
      graph::transpose(b, graph::reshape(b, graph::concat(b, neighbours), {taps, width}));
  windows = graph::reshape(b, windows, width * taps);
  return linear(windows, weight, biasOrZeros(width, /*hasBias=*/true));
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

/// The rows' numbers are exact in fp32, since a token budget is at most 2^20.
Value Module::lastRows(Value input, int64_t skippedId) const {
  Value ids = builder().getTokenInput("input_ids"), spans = b.getSpans();
  Value numbers = graph::map(b, withFeatures(ids, 1), ids, [&](ArrayRef<Expr> x) {
    return graph::select(equal(x[0], skippedId), 0.0,
                         graph::getIndex(x[0], 0).convert(b.getF32Type()));
  });
  Value last = graph::reshape(b, pool(numbers, graph::Pooling::Max), {});
  Type type = graph::getRowsType(graph::getRows(spans.getType()), {}, b.getI32Type());
  Value first = graph::FirstRowsOp::create(b, type, spans);
  return select(input, graph::map(b, {first, last}, [&](ArrayRef<Expr> x) {
                  return max(x[0], x[1].convert(b.getI32Type()));
                }));
}

Value Module::pool(Value input, graph::Pooling function) const {
  Value spans = builder().getSpans();
  Value owners = b.getTokenInput("sequence_ids");
  Value mask = b.getTokenInput("attention_mask");
  return graph::PoolOp::create(b, withFeatures(spans, getWidth(input)), function, input, spans,
                               owners, mask, b.getMaxSeqLength());
}

} // namespace kiln
