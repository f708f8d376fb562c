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

template <typename Tile>
void differentiateQueries(const Backward &operands, const Strip<Tile> &strip) {
  const Attention &attention = operands.attention;
  TileStream<Tile> stream = strip.streamKeys();
  auto queries = strip.hold(strip.read(strip.of(attention.queries)), 0);
  auto dO = strip.read(strip.of(operands.gradient));
  auto gradient = strip.hold(dO, 1);
  auto output = strip.read(strip.of(operands.output));
  QueryNote notes[2];
  repeat<2>([&](int half) {
    int query = strip.row(half);
    notes[half] = {operands.logSumExp[strip.indexOf(query)],
                   dO.dot(output, half) * (1 / attention.dropout.scale), strip.dropoutSeed(query)};
    if (strip.leads(half))
      operands.notesOf(strip)[query] = notes[half];
  });

  Accumulators<Tile::size> dQ;
  auto step = [&](int firstKey, Tile keys, Tile values) {
    auto dots = multiplyTransposed<Tile::backwardSlice>(queries, keys);
    auto dP = multiplyTransposed<Tile::backwardSlice>(gradient, values);
    strip.modifyAndMask(firstKey, dots);
    dots.zip(dP, [&](int half, int column, float dot, float &dp) {
      const QueryNote &note = notes[half];
      dp = strip.drops(note.dropoutSeed, firstKey + column) ? 0 : dp;
      dp = exp2(fma(dot, strip.scale(), -note.logSumExp)) * (dp - note.delta);
    });
    multiplyAccumulate(dQ, dP, keys);
  };
  stream.template forEachSlice<Tile::backwardSlice>(strip.isActive(), step);
  dQ.scale(strip.all.scale * attention.dropout.scale);
  strip.write(operands.dQ, dQ);
}

/// Works on the transposed scores: rows are keys, and columns are queries. A query past the end of
/// the sequence needs no mask, because its dO and its note are zero.
template <typename Tile, bool ForKeys, bool ForValues>
void accumulateOverQueries(const Backward &operands, const Strip<Tile> &strip) {
  const Attention &attention = operands.attention;
  TileStream<Tile> stream(
      attention.shared,
      {strip.of(attention.queries), strip.of(operands.gradient), operands.notesOf(strip)},
      strip.all.isCausal ? strip.blockFirst : strip.beginOfWindow(strip.blockFirst),
      strip.endOfWindow(strip.blockFirst + tileRows));
  auto keys = strip.hold(strip.read(strip.keysOf(attention.keys)), 0);
  auto values = strip.hold(strip.read(strip.keysOf(attention.values)), 1);
  Accumulators<Tile::size> dK, dV;
  auto step = [&](int firstQuery, Tile queries, Tile gradient) {
    auto weights = multiplyTransposed<Tile::backwardSlice>(keys, queries);
    Accumulators<Tile::backwardSlice> dP;
    if (ForKeys)
      dP = multiplyTransposed<Tile::backwardSlice>(values, gradient);
    if (strip.all.mask || strip.hasWindow() ||
        (strip.all.isCausal && firstQuery < strip.warpFirst + warpRows))
      weights.forEach([&](int half, int column, float &dot) {
        dot = strip.sees(firstQuery + column, strip.row(half)) ? dot : -__builtin_inff();
      });
    weights.zip(dP, [&](int half, int column, float &weight, float &dp) {
      auto note = readNote<QueryNote>(gradient, column);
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
  stream.template forEachSlice<Tile::backwardSlice>(strip.isActive(), step);
  dK.scale(strip.all.scale * attention.dropout.scale);
  dV.scale(attention.dropout.scale);
  if (ForKeys)
    strip.write(operands.dK, dK);
  if (ForValues)
    strip.write(operands.dV, dV);
}

template <typename Tile>
void differentiateKeys(const Backward &operands, const Strip<Tile> &strip) {
  // The registers can hold the accumulators of both dK and dV only for the smaller heads.
  if constexpr (Tile::size <= 64) {
    accumulateOverQueries<Tile, true, true>(operands, strip);
  } else {
    accumulateOverQueries<Tile, true, false>(operands, strip);
    // No warp may still read the tiles that the second stream starts with.
    __syncthreads();
    accumulateOverQueries<Tile, false, true>(operands, strip);
  }
}

KILN_FOR_TILES(kilnDifferentiateQueries, differentiateQueries, Backward)
KILN_FOR_TILES(kilnDifferentiateKeys, differentiateKeys, Backward)

} // namespace kiln::cuda
