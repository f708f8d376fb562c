// Fused attention in the manner of FlashAttention-2. A warp keeps 16 queries and their accumulators
// in registers, while the keys and values stream through shared memory.
#pragma once

#include "kernels/cuda/Attention.h"

namespace kiln::cuda {

template <int Size>
void attend(const Forward &operands) {
  const Attention &attention = operands.attention;
  Strip strip(attention);
  if (strip.isBlockIdle())
    return;

  // The most keys whose scores fit in the registers beside the queries and the accumulators.
  constexpr int slice = Size <= 64 ? 64 : 32;
  LhsFragment<Size> queries = strip.read<Size>(attention.queries);
  int seeds[2] = {strip.dropoutSeed(strip.row(0)), strip.dropoutSeed(strip.row(1))};
  OnlineSoftmax softmax;
  Accumulators<Size> output;
  auto step = [&](int firstKey, Tile<Size> keys, Tile<Size> values) {
    Accumulators<slice> weights = multiplyTransposed<slice>(queries, keys);
    strip.modifyAndMask(firstKey, weights);
    softmax.advance(weights, strip.scale());
    weights.forEach([&](int half, int column, float &weight) {
      weight = strip.drops(seeds[half], firstKey + column) ? 0 : weight;
    });
    output.forEach([&](int half, int, float &sum) { sum *= softmax.rescale[half]; });
    multiplyAccumulate(output, LhsFragment(queries.format, weights), values);
  };
  stream<Size, slice>(attention.shared,
                      {strip.keysOf(attention.keys), strip.keysOf(attention.values)},
                      strip.beginOfWindow(strip.blockFirst),
                      strip.endOfKeys(strip.blockFirst + tileRows), strip.isActive(), step);

  float factors[2];
  repeat<2>([&](int half) {
    float normalizer = softmax.normalizer(half);
    factors[half] = normalizer * attention.dropout.scale;
    // If all of a query's keys are masked, this is infinite, which makes each weight zero.
    if (operands.logSumExp && strip.leads(half))
      operands.logSumExp[strip.indexOf(strip.row(half))] =
          softmax.rowMax[half] - __nvvm_lg2_approx_ftz_f(normalizer);
  });
  output.store(strip.own(operands.result), strip.rows(), factors);
}

KILN_FOR_HEAD_SIZES(kilnAttend, attend, Forward)

} // namespace kiln::cuda
