// Fused attention in the manner of FlashAttention-2. A warp keeps 16 queries and their accumulators
// in registers, while the keys and values stream through shared memory.
#pragma once

#include "kernels/cuda/Attention.h"

namespace kiln::cuda {

struct Forward {
  Attention attention;
  Matrix result;
};

template <int Size>
void attend(const Forward &operands) {
  const Attention &attention = operands.attention;
  Strip strip(attention);
  if (strip.isBlockIdle())
    return;

  // The most keys whose scores fit in the registers beside the queries and the accumulators.
  constexpr int slice = Size <= 64 ? 64 : 32;
  LhsFragment<Size> queries = strip.read<Size>(attention.queries);
  OnlineSoftmax softmax;
  Accumulators<Size> output;
  auto step = [&](int firstKey, Tile<Size> keys, Tile<Size> values) {
    Accumulators<slice> weights = multiplyTransposed<slice>(queries, keys);
    softmax.advance(strip, firstKey, weights);
    weights.forEach([&](int half, int column, float &weight) {
      weight *= strip.dropout(strip.row(half), firstKey + column);
    });
    output.forEach([&](int half, int, float &sum) { sum *= softmax.rescale[half]; });
    multiplyAccumulate(output, LhsFragment(queries.format, weights), values);
  };
  stream<Size, slice>(attention.shared, strip.of(attention.keys), strip.of(attention.values), 0,
                      strip.endOfKeys(strip.blockFirst + tileRows), strip.isActive(), step);
  output.store(strip.own(operands.result), strip.rows(),
               {softmax.normalizer(0), softmax.normalizer(1)});
}

KILN_FOR_HEAD_SIZES(kilnAttend, attend, Forward)

} // namespace kiln::cuda
