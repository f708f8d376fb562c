// The gradients of attention on tensor cores, in two launches. In the first, warps own queries and
// compute dQ. In the second, they own keys and compute dK and dV. So every accumulator has one
// owner and a fixed order, and no atomics are needed.
//
// With P the weights, M the dropout factors and dO the result's gradient, dP = M · (dO Vᵀ). The
// gradient of the scores is P · (dP - delta), where delta is the sum of P · dP over a query's keys.
// That sum equals the dot product of the query's dO and its result.
#pragma once

#include "kernels/cuda/Attention.h"

namespace kiln::cuda {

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
  LhsFragment<Size> output = strip.read<Size>(operands.output);
  QueryNote notes[2];
  repeat<2>([&](int half) {
    int query = strip.row(half);
    notes[half] = {operands.logSumExp[strip.indexOf(query)],
                   gradient.dot(output, half) * (1 / attention.dropout.scale),
                   strip.dropoutSeed(query)};
    if (strip.leads(half))
      operands.notesOf(strip)[query] = notes[half];
  });

  Accumulators<Size> dQ;
  auto step = [&](int firstKey, Tile<Size> keys, Tile<Size> values) {
    auto dots = multiplyTransposed<backwardSlice<Size>>(queries, keys);
    auto dP = multiplyTransposed<backwardSlice<Size>>(gradient, values);
    strip.modifyAndMask(firstKey, dots);
    dots.zip(dP, [&](int half, int column, float dot, float &dp) {
      const QueryNote &note = notes[half];
      dp = strip.drops(note.dropoutSeed, firstKey + column) ? 0 : dp;
      dp = exp2(fma(dot, strip.scale(), -note.logSumExp)) * (dp - note.delta);
    });
    multiplyAccumulate(dQ, LhsFragment(queries.format, dP), keys);
  };
  stream<Size, backwardSlice<Size>>(
      attention.shared, {strip.keysOf(attention.keys), strip.keysOf(attention.values)},
      strip.beginOfWindow(strip.blockFirst), strip.endOfKeys(strip.blockFirst + tileRows),
      strip.isActive(), step);
  float factor = strip.all.scale * attention.dropout.scale;
  dQ.store(strip.own(operands.dQ), strip.rows(), {factor, factor});
}

/// Works on the transposed scores: rows are keys, and columns are queries. A query past the end of
/// the sequence needs no mask, because its dO and its note are zero.
template <int Size, bool ForKeys, bool ForValues>
void accumulateOverQueries(const Backward &operands, const Strip &strip) {
  const Attention &attention = operands.attention;
  LhsFragment<Size> keys = strip.readKeys<Size>(attention.keys);
  LhsFragment<Size> values = strip.readKeys<Size>(attention.values);
  Accumulators<Size> dK, dV;
  auto step = [&](int firstQuery, Tile<Size> queries, Tile<Size> gradient) {
    auto weights = multiplyTransposed<backwardSlice<Size>>(keys, queries);
    Accumulators<backwardSlice<Size>> dP;
    if (ForKeys)
      dP = multiplyTransposed<backwardSlice<Size>>(values, gradient);
    if (strip.all.mask || strip.hasWindow() ||
        (strip.all.isCausal && firstQuery < strip.warpFirst + warpRows))
      weights.forEach([&](int half, int column, float &dot) {
        dot = strip.sees(firstQuery + column, strip.row(half)) ? dot : -__builtin_inff();
      });
    weights.zip(dP, [&](int half, int column, float &weight, float &dp) {
      auto note = gradient.from(column).template note<QueryNote>();
      bool isDropped = strip.drops(note.dropoutSeed, strip.row(half));
      weight = exp2(fma(weight, strip.scale(), -note.logSumExp));
      dp = weight * ((isDropped ? 0 : dp) - note.delta);
      weight = isDropped ? 0 : weight;
    });
    if (ForKeys)
      multiplyAccumulate(dK, LhsFragment(keys.format, dP), queries);
    if (ForValues)
      multiplyAccumulate(dV, LhsFragment(keys.format, weights), gradient);
  };
  stream<Size, backwardSlice<Size>>(
      attention.shared,
      {strip.of(attention.queries), strip.of(operands.gradient), operands.notesOf(strip)},
      strip.all.isCausal ? strip.blockFirst : strip.beginOfWindow(strip.blockFirst),
      strip.endOfWindow(strip.blockFirst + tileRows), strip.isActive(), step);
  float kept = attention.dropout.scale, factor = strip.all.scale * kept;
  if (ForKeys)
    dK.store(strip.own(operands.dK), strip.rows(), {factor, factor});
  if (ForValues)
    dV.store(strip.own(operands.dV), strip.rows(), {kept, kept});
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
    // No warp may still read the tiles that the second stream starts with.
    __syncthreads();
    accumulateOverQueries<Size, false, true>(operands, strip);
  }
}

KILN_FOR_HEAD_SIZES(kilnDifferentiateQueries, differentiateQueries, Backward)
KILN_FOR_HEAD_SIZES(kilnDifferentiateKeys, differentiateKeys, Backward)

} // namespace kiln::cuda
