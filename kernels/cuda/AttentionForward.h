// Fused attention in the manner of FlashAttention-2. A warp keeps 16 queries and their
// accumulators in registers, while the keys and values stream through shared memory.
#pragma once

#include "kernels/cuda/Attention.h"

namespace kiln::cuda {

/// The state of the online softmax for a lane's two queries: the maximum score so far, and the
/// lane's part of the sum of the weights, which are relative to that maximum.
struct OnlineSoftmax {
  /// Turns a slice of Q·Kᵀ into weights, and brings the earlier output to the new maximum.
  template <int Slice, int Size>
  void advance(Accumulators<Slice> &dots, float scale, Accumulators<Size> &output) {
    float maxDot[2] = {dots.values[0][0][0], dots.values[1][0][0]}, rescale[2];
    dots.forEach([&](int half, int, float dot) { maxDot[half] = max(maxDot[half], dot); });
    repeat<2>([&](int half) {
      float newMax = max(rowMax[half], maxOverRow(maxDot[half]) * scale);
      rescale[half] = exp2(rowMax[half] - newMax);
      rowMax[half] = newMax;
      rowSum[half] *= rescale[half];
    });
    dots.forEach([&](int half, int, float &dot) {
      dot = exp2(fma(dot, scale, -rowMax[half]));
      rowSum[half] += dot;
    });
    output.forEach([&](int half, int, float &sum) { sum *= rescale[half]; });
  }

  /// Returns the reciprocal of a query's sum of weights, or zero if all its keys are masked. The
  /// whole warp must call it.
  float normalizer(int half) const {
    float sum = sumOverRow(rowSum[half]);
    return sum == 0 ? 0 : __nvvm_rcp_approx_ftz_f(sum);
  }

  /// The initial value is finite, so that no difference is NaN.
  float rowMax[2] = {-1e30F, -1e30F};
  float rowSum[2] = {};
};

template <typename Tile>
void attend(const Forward &operands, const Strip<Tile> &strip) {
  const Attention &attention = operands.attention;
  TileStream<Tile> stream = strip.streamKeys();
  auto queries = strip.hold(strip.read(strip.of(attention.queries)), 0);
  int seeds[2] = {strip.dropoutSeed(strip.row(0)), strip.dropoutSeed(strip.row(1))};
  OnlineSoftmax softmax;
  Accumulators<Tile::size> output;
  auto step = [&](int firstKey, Tile keys, Tile values) {
    auto weights = multiplyTransposed<Tile::forwardSlice>(queries, keys);
    strip.modifyAndMask(firstKey, weights);
    softmax.advance(weights, strip.scale(), output);
    weights.forEach([&](int half, int column, float &weight) {
      weight = strip.drops(seeds[half], firstKey + column) ? 0 : weight;
    });
    multiplyAccumulate(output, weights, values);
  };
  stream.template forEachSlice<Tile::forwardSlice>(strip.isActive(), step);

  float factors[2];
  repeat<2>([&](int half) {
    float normalizer = softmax.normalizer(half);
    factors[half] = normalizer * attention.dropout.scale;
    // If all of a query's keys are masked, this is infinite, which makes each weight zero.
    if (operands.logSumExp && strip.leads(half))
      operands.logSumExp[strip.indexOf(strip.row(half))] =
          softmax.rowMax[half] - __nvvm_lg2_approx_ftz_f(normalizer);
  });
  output.forEach([&](int half, int, float &sum) { sum *= factors[half]; });
  strip.write(operands.result, output);
}

KILN_FOR_TILES(kilnAttend, attend, Forward)

} // namespace kiln::cuda
