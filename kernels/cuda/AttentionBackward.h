// The gradients of fused attention, in two launches. In the first, warps own queries and compute
// dQ. In the second, they own keys and compute dK and dV. So every accumulator has one owner and a
// fixed order, and no atomics are needed. Nothing is saved from the forward.
//
// With P the weights, M the dropout factors and dO the result's gradient, dP = M · (dO Vᵀ). The
// gradient of the scores is P · (dP - delta), where delta is the sum of P · dP over a query's keys.
#pragma once

#include "kernels/cuda/Attention.h"

namespace kiln::cuda {

/// What the first launch computes about a query for the second.
struct alignas(8) RowStatistics {
  /// In base 2, so a weight is 2^(score - logSumExp).
  float logSumExp;
  float delta;
};

struct Backward {
  Attention attention;
  Matrix gradient;
  Matrix dQ, dK, dV;
  /// The first launch writes these two for the second: dO in 16 bits, and [rows, heads] statistics.
  Matrix roundedGradient;
  RowStatistics *statistics;

  RowStatistics &statisticsOf(const Strip &strip, int query) const {
    return statistics[Offset{strip.first + query} * strip.all.count + blockY()];
  }
};

/// The scores and dP of this many columns fit in the registers beside the operands and
/// accumulators.
template <int Size>
constexpr int backwardSlice = Size <= 64 ? 32 : 16;

template <int Size>
void differentiateQueries(const Backward &operands) {
  const Attention &attention = operands.attention;
  Strip strip(attention);
  if (strip.isBlockIdle())
    return;

  LhsFragment<Size> queries = strip.read<Size>(attention.queries);
  LhsFragment<Size> gradient = strip.read<Size>(operands.gradient);
  gradient.store(strip.own(operands.roundedGradient), strip.rows());
  auto forEachKeySlice = [&](auto step) {
    stream<Size, backwardSlice<Size>>(
        attention.shared, strip.of(attention.keys), strip.of(attention.values), 0,
        strip.endOfKeys(strip.blockFirst + tileRows), strip.isActive(),
        [&](int firstKey, Tile<Size> keys, Tile<Size> values) {
          auto dots = multiplyTransposed<backwardSlice<Size>>(queries, keys);
          auto dP = multiplyTransposed<backwardSlice<Size>>(gradient, values);
          dP.forEach([&](int half, int column, float &dp) {
            dp *= strip.dropout(strip.row(half), firstKey + column);
          });
          step(firstKey, dots, dP, keys);
        });
  };

  OnlineSoftmax softmax;
  float delta[2] = {};
  forEachKeySlice([&](int firstKey, auto &weights, auto &dP, Tile<Size>) {
    softmax.advance(strip, firstKey, weights);
    repeat<2>([&](int half) { delta[half] *= softmax.rescale[half]; });
    weights.zip(dP, [&](int half, int, float weight, float dp) {
      delta[half] = fma(weight, dp, delta[half]);
    });
  });
  RowStatistics statistics[2];
  repeat<2>([&](int half) {
    float normalizer = softmax.normalizer(half);
    // If all of a query's keys are masked, logSumExp is infinite, which makes each weight zero.
    statistics[half] = {softmax.rowMax[half] - __nvvm_lg2_approx_ftz_f(normalizer),
                        sumOverRow(delta[half]) * normalizer};
    if (lane() % 4 == 0 && strip.row(half) < strip.length)
      operands.statisticsOf(strip, strip.row(half)) = statistics[half];
  });

  Accumulators<Size> dQ;
  forEachKeySlice([&](int firstKey, auto &dots, auto &dP, Tile<Size> keys) {
    dots.zip(dP, [&](int half, int column, float dot, float &dp) {
      float score = strip.score(dot, strip.row(half), firstKey + column);
      dp = exp2(score - statistics[half].logSumExp) * (dp - statistics[half].delta);
    });
    multiplyAccumulate(dQ, LhsFragment(queries.format, dP), keys);
  });
  dQ.store(strip.own(operands.dQ), strip.rows(), {strip.all.scale, strip.all.scale});
}

/// Works on the transposed scores: rows are keys, and columns are queries.
template <int Size, bool ForKeys, bool ForValues>
void accumulateOverQueries(const Backward &operands, const Strip &strip) {
  const Attention &attention = operands.attention;
  LhsFragment<Size> keys = strip.read<Size>(attention.keys);
  LhsFragment<Size> values = strip.read<Size>(attention.values);
  Accumulators<Size> dK, dV;
  auto step = [&](int firstQuery, Tile<Size> queries, Tile<Size> gradient) {
    auto weights = multiplyTransposed<backwardSlice<Size>>(keys, queries);
    Accumulators<backwardSlice<Size>> dP;
    if (ForKeys)
      dP = multiplyTransposed<backwardSlice<Size>>(values, gradient);
    weights.zip(dP, [&](int half, int column, float &weight, float &dp) {
      int query = firstQuery + column, key = strip.row(half);
      RowStatistics statistics = operands.statisticsOf(strip, strip.clamp(query));
      float exponent = strip.score(weight, query, key) - statistics.logSumExp;
      float kept = strip.dropout(query, key);
      weight = query < strip.length ? exp2(exponent) : 0;
      dp = weight * fma(dp, kept, -statistics.delta);
      weight *= kept;
    });
    if (ForKeys)
      multiplyAccumulate(dK, LhsFragment(keys.format, dP), queries);
    if (ForValues)
      multiplyAccumulate(dV, LhsFragment(keys.format, weights), gradient);
  };
  stream<Size, backwardSlice<Size>>(
      attention.shared, strip.of(attention.queries), strip.of(operands.roundedGradient),
      strip.all.isCausal ? strip.blockFirst : 0, strip.length, strip.isActive(), step);
  if (ForKeys)
    dK.store(strip.own(operands.dK), strip.rows(), {strip.all.scale, strip.all.scale});
  if (ForValues)
    dV.store(strip.own(operands.dV), strip.rows(), {1, 1});
}

template <int Size>
void differentiateKeys(const Backward &operands) {
  Strip strip(operands.attention);
  if (strip.isBlockIdle())
    return;
  // The registers can hold the accumulators of both dK and dV only for the smaller heads.
  if constexpr (Size <= 64) {
    accumulateOverQueries<Size, true, true>(operands, strip);
  } else {
    accumulateOverQueries<Size, true, false>(operands, strip);
    accumulateOverQueries<Size, false, true>(operands, strip);
  }
}

KILN_FOR_HEAD_SIZES(kilnDifferentiateQueries, differentiateQueries, Backward)
KILN_FOR_HEAD_SIZES(kilnDifferentiateKeys, differentiateKeys, Backward)

} // namespace kiln::cuda
