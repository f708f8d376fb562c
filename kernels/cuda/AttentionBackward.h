// The gradients of fused attention, in two launches: one whose warps own queries, then one whose
// warps own keys. So every sum has one owner and a fixed order, and no atomic is needed. Nothing is
// saved from the forward.
//
// With P the weights, M the dropout's factors and G the result's gradient, a score's gradient is
// P · (M · G Vᵀ - expected), where `expected` is the sum of P · M · G Vᵀ over the query's keys.
#pragma once

#include "kernels/cuda/Attention.h"

namespace kiln::cuda {

/// What the first launch finds out about a query.
struct alignas(8) QueryTotals {
  /// A weight is 2^(score - logTotal).
  float logTotal;
  float expected;
};

struct Backward {
  Attention attention;
  Matrix gradient;
  Matrix ofQueries, ofKeys, ofValues;
  /// The first launch leaves these two for the second: the gradient in 16 bits, and [rows, heads].
  Matrix roundedGradient;
  QueryTotals *totals;

  QueryTotals &totalsOf(const Strip &strip, int query) const {
    return totals[Offset{strip.first + query} * strip.all.count + blockY()];
  }
};

/// Two matrices of this many columns fit in the registers beside the operands and the sums.
template <int Size>
constexpr int backwardSlice = Size <= 64 ? 32 : 16;

template <int Size>
void differentiateQueries(const Backward &operands) {
  const Attention &attention = operands.attention;
  Strip strip(attention);
  if (strip.isBlockIdle())
    return;

  Factors<Size> queries = strip.read<Size>(attention.queries);
  Factors<Size> gradient = strip.read<Size>(operands.gradient);
  gradient.store(strip.own(operands.roundedGradient), strip.rows());
  auto sweep = [&](auto step) {
    stream<Size, backwardSlice<Size>>(
        attention.shared, strip.of(attention.keys), strip.of(attention.values), 0,
        strip.endOfKeys(strip.blockFirst + tileRows), strip.isActive(),
        [&](int firstKey, Tile<Size> keys, Tile<Size> values) {
          auto products = multiplyTransposed<backwardSlice<Size>>(queries, keys);
          auto slopes = multiplyTransposed<backwardSlice<Size>>(gradient, values);
          slopes.forEach([&](int half, int column, float &slope) {
            slope *= strip.dropout(strip.row(half), firstKey + column);
          });
          step(firstKey, products, slopes, keys);
        });
  };

  RunningSoftmax softmax;
  float expected[2] = {};
  sweep([&](int firstKey, auto &weights, auto &slopes, Tile<Size>) {
    softmax.advance(strip, firstKey, weights);
    repeat<2>([&](int half) { expected[half] *= softmax.decay[half]; });
    weights.zip(slopes, [&](int half, int, float weight, float slope) {
      expected[half] = fma(weight, slope, expected[half]);
    });
  });
  QueryTotals totals[2];
  repeat<2>([&](int half) {
    float normaliser = softmax.normaliser(half);
    // For a query that sees no key, logTotal is infinite, and so each weight is zero.
    totals[half] = {softmax.peak[half] - __nvvm_lg2_approx_ftz_f(normaliser),
                    sumOverRow(expected[half]) * normaliser};
    if (lane() % 4 == 0 && strip.row(half) < strip.length)
      operands.totalsOf(strip, strip.row(half)) = totals[half];
  });

  Sums<Size> sums;
  sweep([&](int firstKey, auto &products, auto &slopes, Tile<Size> keys) {
    products.zip(slopes, [&](int half, int column, float product, float &slope) {
      float score = strip.score(product, strip.row(half), firstKey + column);
      slope = exp2(score - totals[half].logTotal) * (slope - totals[half].expected);
    });
    addProduct(sums, Factors(queries.format, slopes), keys);
  });
  sums.store(strip.own(operands.ofQueries), strip.rows(), {strip.all.scale, strip.all.scale});
}

/// Works on the transposed scores: rows are keys, and columns are queries.
template <int Size, bool ForKeys, bool ForValues>
void sweepQueries(const Backward &operands, const Strip &strip) {
  const Attention &attention = operands.attention;
  Factors<Size> keys = strip.read<Size>(attention.keys);
  Factors<Size> values = strip.read<Size>(attention.values);
  Sums<Size> ofKeys, ofValues;
  auto step = [&](int firstQuery, Tile<Size> queries, Tile<Size> gradient) {
    Sums<backwardSlice<Size>> weights = multiplyTransposed<backwardSlice<Size>>(keys, queries),
                              slopes;
    if (ForKeys)
      slopes = multiplyTransposed<backwardSlice<Size>>(values, gradient);
    weights.zip(slopes, [&](int half, int column, float &weight, float &slope) {
      int query = firstQuery + column, key = strip.row(half);
      QueryTotals totals = operands.totalsOf(strip, strip.clamp(query));
      float exponent = strip.score(weight, query, key) - totals.logTotal;
      float kept = strip.dropout(query, key);
      weight = query < strip.length ? exp2(exponent) : 0;
      slope = weight * fma(slope, kept, -totals.expected);
      weight *= kept;
    });
    if (ForKeys)
      addProduct(ofKeys, Factors(keys.format, slopes), queries);
    if (ForValues)
      addProduct(ofValues, Factors(keys.format, weights), gradient);
  };
  stream<Size, backwardSlice<Size>>(
      attention.shared, strip.of(attention.queries), strip.of(operands.roundedGradient),
      strip.all.isCausal ? strip.blockFirst : 0, strip.length, strip.isActive(), step);
  if (ForKeys)
    ofKeys.store(strip.own(operands.ofKeys), strip.rows(), {strip.all.scale, strip.all.scale});
  if (ForValues)
    ofValues.store(strip.own(operands.ofValues), strip.rows(), {1, 1});
}

template <int Size>
void differentiateKeys(const Backward &operands) {
  Strip strip(operands.attention);
  if (strip.isBlockIdle())
    return;
  // The registers hold both sums only for the smaller heads.
  if constexpr (Size <= 64) {
    sweepQueries<Size, true, true>(operands, strip);
  } else {
    sweepQueries<Size, true, false>(operands, strip);
    sweepQueries<Size, false, true>(operands, strip);
  }
}

KILN_FOR_HEAD_SIZES(kilnDifferentiateQueries, differentiateQueries, Backward)
KILN_FOR_HEAD_SIZES(kilnDifferentiateKeys, differentiateKeys, Backward)

} // namespace kiln::cuda
