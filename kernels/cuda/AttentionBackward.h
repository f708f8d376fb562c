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

/// The columns whose scores and dP are in registers at once. With more, fewer blocks are resident.
constexpr int backwardSlice = 16;

template <int Size>
void differentiateQueries(const Backward &operands, const Strip &strip) {
  const Attention &attention = operands.attention;
  TileStream<Size> stream = strip.streamKeys<Size>();
  auto queries = strip.read<Size>(strip.of(attention.queries));
  auto gradient = strip.read<Size>(strip.of(operands.gradient));
  auto output = strip.read<Size>(strip.of(operands.output));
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
    auto dots = multiplyTransposed<backwardSlice>(queries, keys);
    auto dP = multiplyTransposed<backwardSlice>(gradient, values);
    strip.modifyAndMask(firstKey, dots);
    dots.zip(dP, [&](int half, int column, float dot, float &dp) {
      const QueryNote &note = notes[half];
      dp = strip.drops(note.dropoutSeed, firstKey + column) ? 0 : dp;
      dp = exp2(fma(dot, strip.scale(), -note.logSumExp)) * (dp - note.delta);
    });
    multiplyAccumulate(dQ, dP, keys);
  };
  stream.template forEachSlice<backwardSlice>(strip.isActive(), step);
  dQ.scale(strip.all.scale * attention.dropout.scale);
  strip.write(operands.dQ, dQ);
}

/// Works on the transposed scores: rows are keys, and columns are queries. A query past the end of
/// the sequence needs no mask, because its dO and its note are zero.
template <int Size, bool ForKeys, bool ForValues>
void accumulateOverQueries(const Backward &operands, const Strip &strip) {
  const Attention &attention = operands.attention;
  TileStream<Size> stream(
      attention.shared,
      {strip.of(attention.queries), strip.of(operands.gradient), operands.notesOf(strip)},
      strip.all.isCausal ? strip.blockFirst : strip.beginOfWindow(strip.blockFirst),
      strip.endOfWindow(strip.blockFirst + tileRows));
  auto keys = strip.read<Size>(strip.keysOf(attention.keys));
  auto values = strip.read<Size>(strip.keysOf(attention.values));
  Accumulators<Size> dK, dV;
  auto step = [&](int firstQuery, Tile<Size> queries, Tile<Size> gradient) {
    auto weights = multiplyTransposed<backwardSlice>(keys, queries);
    Accumulators<backwardSlice> dP;
    if (ForKeys)
      dP = multiplyTransposed<backwardSlice>(values, gradient);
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
      multiplyAccumulate(dK, dP, queries);
    if (ForValues)
      multiplyAccumulate(dV, weights, gradient);
  };
  stream.template forEachSlice<backwardSlice>(strip.isActive(), step);
  dK.scale(strip.all.scale * attention.dropout.scale);
  dV.scale(attention.dropout.scale);
  if (ForKeys)
    strip.write(operands.dK, dK);
  if (ForValues)
    strip.write(operands.dV, dV);
}

template <int Size>
void differentiateKeys(const Backward &operands, const Strip &strip) {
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
