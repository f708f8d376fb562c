// The two matmuls of unfused attention, Q·Kᵀ and P·V, in fp32 arithmetic and for any head size.
#pragma once

#include "kernels/cuda/Heads.h"
#include "kernels/cuda/OutputTile.h"

namespace kiln::cuda {

/// One head's rows of [rows, heads, length] scores or weights.
inline Matrix scoresOf(const Head &head, const Matrix &scores) {
  return scores.from(head.first, head.index * head.all.length);
}

struct Scores {
  Heads heads;
  Matrix queries, keys, result;
  float maskedScore;
  Word shared;
};

extern "C" void kilnScores(const Scores &operands) {
  Head head(operands.heads);
  OutputTile tile = OutputTile::ofBlock(operands.shared, head.all.length);
  if (tile.firstRow >= head.length)
    return;
  if (!head.all.spans || tile.firstColumn < head.endOfKeys(tile.firstRow + plainTileSize))
    tile.multiply({head.of(operands.queries), head.length, false},
                  {head.keysOf(operands.keys), head.countKeys(), false}, head.all.size);
  Matrix result = scoresOf(head, operands.result);
  tile.forEach(head.length, head.all.length, [&](int query, int key, float dot) {
    result.at<float>(query, key) =
        !head.all.spans || head.sees(query, key) ? dot * head.all.scale : operands.maskedScore;
  });
}

struct Pv {
  Heads heads;
  Matrix weights, values, result;
  int isTransposed;
  Word shared;
};

extern "C" void kilnPv(const Pv &operands) {
  Head head(operands.heads);
  OutputTile tile = OutputTile::ofBlock(operands.shared, head.all.size);
  bool isTransposed = operands.isTransposed != 0;
  int rows = isTransposed ? head.countKeys() : head.length;
  if (tile.firstRow >= rows)
    return;
  Matrix values = isTransposed ? head.of(operands.values) : head.keysOf(operands.values);
  tile.multiply({scoresOf(head, operands.weights), rows, isTransposed},
                {values, head.all.size, true}, isTransposed ? head.length : head.countKeys());
  Matrix result = isTransposed ? head.keysOf(operands.result) : head.of(operands.result);
  tile.forEach(rows, head.all.size, [&](int row, int column, float sum) {
    result.at<float>(row, column) = sum * head.all.scale;
  });
}

} // namespace kiln::cuda
