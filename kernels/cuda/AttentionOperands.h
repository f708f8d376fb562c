// The operands of fused attention, which the kernels with and without tensor cores share.
#pragma once

#include "kernels/cuda/Heads.h"

namespace kiln::cuda {

constexpr float log2e = 1.44269504F;

/// The compiler generates the two functions from the same formula as every other dropout.
struct Dropout {
  /// Null without dropout.
  int (*getSeed)(int rngKey, int key);
  int (*drops)(int seed, int position);
  const int *rngKeys;
  int key;
  /// The factor of the weights that are kept. The kernels apply it once, to their results.
  float scale;
};

/// The region `score_mod` of graph.attention, with its operands.
struct ScoreMod {
  /// Null without the region. With `by` negative it gives the modified score, and otherwise its
  /// derivative by the argument of that index.
  float (*apply)(float score, int distance, float queryTerm, float keyTerm, int by);
  /// Each of these may be null.
  const int *positions, *buckets;
  /// [rows, heads, queryWidth] and [rows, heads, keyWidth]
  const float *queryTerms, *keyTerms;
  int bucketCount, queryWidth, keyWidth;
};

struct Attention {
  Heads heads;
  Matrix queries, keys, values;
  ScoreMod mod;
  Dropout dropout;
  /// The start of the block's shared memory.
  Word shared;
};

inline float exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }

struct Forward {
  Attention attention;
  Matrix result;
  /// Null, or [rows, heads] values for the gradient: a weight is 2^(score - logSumExp).
  float *logSumExp;
};

/// What the first launch tells the second about a query.
struct alignas(rowNoteBytes) QueryNote {
  float logSumExp;
  /// Without the dropout's scale.
  float delta;
  int dropoutSeed;
};

struct Backward {
  Attention attention;
  Matrix gradient;
  /// The results of the forward pass.
  Matrix output;
  const float *logSumExp;
  /// dK and dV have a head for each head of queries.
  Matrix dQ, dK, dV;
  /// Each is null if there are no such terms.
  float *dQueryTerms, *dKeyTerms;
  /// [heads, maxRows]
  QueryNote *notes;
  int maxRows;

  QueryNote *notesOf(const Head &head) const {
    return notes + Offset{head.index} * maxRows + head.first;
  }
};

/// The arguments of the `score_mod` for one query and key.
struct Score {
  enum Argument { Dot = 0, QueryTerm = 2, KeyTerm = 3 };

  float value() const { return mod.apply ? mod.apply(dot, distance, queryTerm, keyTerm, -1) : dot; }
  float derivative(Argument by) const {
    return mod.apply ? mod.apply(dot, distance, queryTerm, keyTerm, by) : 1;
  }

  const ScoreMod &mod;
  /// It is already scaled.
  float dot;
  int distance;
  float queryTerm, keyTerm;
};

/// One head of one sequence of a fused attention. A row past the sequence's end reads the last one.
struct AttentionHead : Head {
  explicit AttentionHead(const Attention &attention)
      : Head(attention.heads), attention(attention) {}
  AttentionHead(const Attention &attention, int sequence, int index)
      : Head(attention.heads, sequence, index), attention(attention) {}

  int distance(int query, int key) const {
    const int *positions = attention.mod.positions;
    return positions ? positions[first + clamp(query)] - positions[first + clamp(key)] : 0;
  }

  int bucket(int query, int key) const {
    const ScoreMod &mod = attention.mod;
    int entry = min(distance(query, key) + mod.bucketCount / 2, mod.bucketCount - 1);
    return mod.buckets[entry < 0 ? 0 : entry];
  }

  Score score(float dot, int query, int key) const {
    const ScoreMod &mod = attention.mod;
    auto read = [&](const float *terms, int row, int width) {
      return terms ? terms[indexOf(row) * width + bucket(query, key)] : 0;
    };
    return {mod, dot * all.scale, distance(query, key), read(mod.queryTerms, query, mod.queryWidth),
            read(mod.keyTerms, key, mod.keyWidth)};
  }

  int dropoutSeed(int query) const {
    const Dropout &dropout = attention.dropout;
    return dropout.getSeed ? dropout.getSeed(dropout.rngKeys[first + clamp(query)], dropout.key)
                           : 0;
  }

  bool drops(int seedOfQuery, int key) const {
    return attention.dropout.drops &&
           attention.dropout.drops(seedOfQuery, index * all.length + key);
  }

  const Attention &attention;
};

} // namespace kiln::cuda
