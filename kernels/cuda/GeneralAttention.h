// Fused attention in fp32 arithmetic, for any head size and format. A block owns 64 rows and 64
// columns of a result, and goes through the other rows of the sequence in tiles of scores. The
// blocks of a larger head each compute those scores, which keeps the registers independent of its
// size. The backward has the same two launches as on tensor cores.
#pragma once

#include "kernels/cuda/AttentionOperands.h"
#include "kernels/cuda/OutputTile.h"

namespace kiln::cuda {

inline float sumOverTileRow(float value) {
  return OutputTile::overRow(value, [](float a, float b) { return a + b; });
}

/// The tile of own · otherᵀ that has the rows of `result`, and the columns from `firstColumn` on.
inline OutputTile multiplyRows(const AttentionHead &head, const OutputTile &result, int firstColumn,
                               const Matrix &own, const Matrix &other) {
  OutputTile dots(head.attention.shared, result.firstRow, firstColumn);
  dots.multiply({own, head.length, false}, {other, head.length, false}, head.all.size);
  return dots;
}

inline void storeTile(const Head &head, const OutputTile &tile, const Matrix &tensor,
                      float factor) {
  tile.forEach(head.length, head.all.size, [&](int row, int column, float value) {
    head.of(tensor).write(row, column, value * factor);
  });
}

extern "C" void kilnAttend(const Forward &operands) {
  const Attention &attention = operands.attention;
  AttentionHead head(attention);
  OutputTile output = OutputTile::ofBlock(attention.shared, head.all.size);
  if (output.firstRow >= head.length)
    return;

  // The initial maximum is finite, so that no difference is NaN.
  float rowMax[OutputTile::side] = {-1e30F, -1e30F, -1e30F, -1e30F}, rowSum[OutputTile::side] = {};
  int end = head.endOfKeys(output.firstRow + plainTileSize);
#pragma nounroll
  for (int first = head.beginOfWindow(output.firstRow); first < end; first += plainTileSize) {
    OutputTile weights =
        multiplyRows(head, output, first, head.of(attention.queries), head.keysOf(attention.keys));
    repeat<OutputTile::side>([&](int i) {
      int query = weights.row(i), seed = head.dropoutSeed(query);
      float (&own)[OutputTile::side] = weights.values[i];
      float newMax = rowMax[i];
      repeat<OutputTile::side>([&](int j) {
        float score = head.score(own[j], query, weights.column(j)).value() * log2e;
        own[j] = head.sees(head.clamp(query), weights.column(j)) ? score : -__builtin_inff();
        newMax = max(newMax, own[j]);
      });
      newMax = OutputTile::overRow(newMax, [](float a, float b) { return max(a, b); });
      float rescale = exp2(rowMax[i] - newMax);
      rowMax[i] = newMax;
      rowSum[i] *= rescale;
      repeat<OutputTile::side>([&](int j) {
        float weight = exp2(own[j] - newMax);
        rowSum[i] += weight;
        own[j] = head.drops(seed, weights.column(j)) ? 0 : weight;
        output.values[i][j] *= rescale;
      });
    });
    output.multiply(weights, head.length, {head.keysOf(attention.values), head.all.size, true},
                    end);
  }

  repeat<OutputTile::side>([&](int i) {
    float sum = sumOverTileRow(rowSum[i]), normalizer = sum == 0 ? 0 : 1 / sum;
    repeat<OutputTile::side>([&](int j) { output.values[i][j] *= normalizer; });
    // If all of a query's keys are masked, this is infinite, which makes each weight zero.
    if (operands.logSumExp && output.column(0) == 0 && output.row(i) < head.length)
      operands.logSumExp[head.indexOf(output.row(i))] =
          rowMax[i] - __nvvm_lg2_approx_ftz_f(normalizer);
  });
  storeTile(head, output, operands.result, attention.dropout.scale);
}

/// The gradients for a tile of rows, which are keys if `OwnsKeys` and otherwise queries.
template <bool OwnsKeys>
class TileGradients {
public:
  explicit TileGradients(const Backward &operands)
      : operands(operands), attention(operands.attention), head(attention),
        sums(OutputTile::ofBlock(attention.shared, head.all.size)), dV(sums),
        dTerms(sums.firstColumn != 0 ? nullptr
               : OwnsKeys            ? operands.dKeyTerms
                                     : operands.dQueryTerms) {}

  void run() {
    if (sums.firstRow >= head.length)
      return;
    if (!OwnsKeys)
      writeNotes();
    if (hasTerms() && dTerms)
      clearTerms();
    int after = sums.firstRow + plainTileSize;
    int begin = OwnsKeys && head.all.isCausal ? sums.firstRow : head.beginOfWindow(sums.firstRow);
    int end = OwnsKeys ? head.endOfWindow(after) : head.endOfKeys(after);
#pragma nounroll
    for (int first = begin; first < end; first += plainTileSize)
      addTile(first, end);

    float kept = attention.dropout.scale;
    storeTile(head, sums, OwnsKeys ? operands.dK : operands.dQ, head.all.scale * kept);
    if (OwnsKeys)
      storeTile(head, dV, operands.dV, kept);
  }

private:
  /// Unlike `dTerms`, this is a constant.
  bool hasTerms() const { return OwnsKeys ? operands.dKeyTerms : operands.dQueryTerms; }
  int termWidth() const { return OwnsKeys ? attention.mod.keyWidth : attention.mod.queryWidth; }

  void writeNotes() {
    repeat<OutputTile::side>([&](int i) {
      int query = head.clamp(sums.row(i));
      float dot = 0;
#pragma nounroll
      for (int column = thread() % OutputTile::threadsPerRow; column < head.all.size;
           column += OutputTile::threadsPerRow)
        dot = fma(head.of(operands.gradient).read(query, column),
                  head.of(operands.output).read(query, column), dot);
      notes[i] = {operands.logSumExp[head.indexOf(query)],
                  sumOverTileRow(dot) * (1 / attention.dropout.scale), head.dropoutSeed(query)};
      if (sums.column(0) == 0 && sums.row(i) < head.length)
        operands.notesOf(head)[query] = notes[i];
    });
  }

  /// The barriers of the first matmul come between this and the first addition.
  void clearTerms() {
    int count = min(plainTileSize, head.length - sums.firstRow) * termWidth();
#pragma nounroll
    for (int i = thread(); i < count; i += plainThreads)
      dTerms[head.indexOf(sums.firstRow + i / termWidth()) * termWidth() + i % termWidth()] = 0;
  }

  void addTile(int first, int end) {
    Matrix queries = head.of(attention.queries), keys = head.keysOf(attention.keys);
    Matrix dO = head.of(operands.gradient), values = head.keysOf(attention.values);
    OutputTile weights =
        multiplyRows(head, sums, first, OwnsKeys ? keys : queries, OwnsKeys ? queries : keys);
    OutputTile dS = multiplyRows(head, sums, first, OwnsKeys ? values : dO, OwnsKeys ? dO : values);
    OutputTile ofTerms(attention.shared, sums.firstRow, first);
    if (OwnsKeys)
      repeat<OutputTile::side>(
          [&](int j) { notes[j] = operands.notesOf(head)[head.clamp(weights.column(j))]; });

    OutputTile::forEachOwn([&](int i, int j) {
      int query = OwnsKeys ? weights.column(j) : weights.row(i);
      int key = OwnsKeys ? weights.row(i) : weights.column(j);
      const QueryNote &note = notes[OwnsKeys ? j : i];
      Score score = head.score(weights.values[i][j], query, key);
      float weight = exp2(fma(score.value(), log2e, -note.logSumExp));
      weight = query < head.length && head.sees(query, key) ? weight : 0;
      bool isDropped = head.drops(note.dropoutSeed, key);
      float gradient = weight * ((isDropped ? 0 : dS.values[i][j]) - note.delta);
      weights.values[i][j] = isDropped ? 0 : weight;
      dS.values[i][j] = gradient * score.derivative(Score::Dot);
      ofTerms.values[i][j] =
          gradient * score.derivative(OwnsKeys ? Score::KeyTerm : Score::QueryTerm);
    });
    if (hasTerms() && dTerms)
      addToTerms(ofTerms);
    sums.multiply(dS, head.length, {OwnsKeys ? queries : keys, head.all.size, true}, end);
    if (OwnsKeys)
      dV.multiply(weights, head.length, {dO, head.all.size, true}, end);
  }

  /// The threads of a row may hit the same bucket, so they take turns. That also fixes the order.
  void addToTerms(const OutputTile &tile) {
#pragma nounroll
    for (int turn = 0; turn < OutputTile::threadsPerRow; ++turn) {
      if (thread() % OutputTile::threadsPerRow == turn)
        tile.forEach(head.length, head.length, [&](int row, int column, float term) {
          int bucket = OwnsKeys ? head.bucket(column, row) : head.bucket(row, column);
          dTerms[head.indexOf(row) * termWidth() + bucket] += term * attention.dropout.scale;
        });
      __syncthreads();
    }
  }

  const Backward &operands;
  const Attention &attention;
  AttentionHead head;
  /// dK or dQ.
  OutputTile sums;
  OutputTile dV;
  /// Null in the blocks that leave the terms to the first block of their rows.
  float *dTerms;
  /// Those of this thread's four queries.
  QueryNote notes[OutputTile::side] = {};
};

extern "C" void kilnDifferentiateQueries(const Backward &operands) {
  TileGradients<false>(operands).run();
}

extern "C" void kilnDifferentiateKeys(const Backward &operands) {
  TileGradients<true>(operands).run();
}

} // namespace kiln::cuda
