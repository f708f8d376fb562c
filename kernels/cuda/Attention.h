// What the forward and the backward of fused attention share: their operands, a warp's strip of
// rows, and the softmax that is taken a slice of keys at a time.
#pragma once

#include "kernels/cuda/Fragments.h"
#include "kernels/cuda/Heads.h"

namespace kiln::cuda {

struct Attention {
  Heads heads;
  Matrix queries, keys, values;
  /// Null, or [rows, heads, length] terms that are added to the scaled scores.
  const float *bias;
  /// Null without dropout.
  const int *rngKeys;
  /// Generated from the formula that every other dropout uses.
  float (*dropout)(int rngKeys, int key, int index);
  int dropoutKey;
  /// The start of the block's shared memory.
  Word shared;
};

/// The 16 rows of a head that a warp owns: queries, or in the keys' gradient, keys.
struct Strip : Head {
  explicit Strip(const Attention &attention) : Head(attention.heads), attention(attention) {}

  bool isBlockIdle() const { return blockFirst >= length; }
  bool isActive() const { return warpFirst < length; }
  /// How many of the rows exist. It may be negative, or more than the warp holds.
  int rows() const { return length - warpFirst; }
  int row(int half) const { return warpFirst + ownRow(half); }

  /// The strip's part of a tensor. An idle warp gets a row that it may read.
  Matrix own(const Matrix &tensor) const { return of(tensor).from(clamp(warpFirst), 0); }

  template <int Size>
  LhsFragment<Size> read(const Matrix &tensor) const {
    return {attention.queries.format, own(tensor), length - clamp(warpFirst)};
  }

  /// The score that a product stands for, in units of log 2. A hidden key's is minus infinity.
  float score(float dot, int query, int key) const {
    constexpr float log2e = 1.44269504F;
    float scaled = dot * (all.scale * log2e);
    if (attention.bias) {
      Offset scores = Offset{first + clamp(query)} * all.count + blockY();
      scaled = fma(attention.bias[scores * all.length + clamp(key)], log2e, scaled);
    }
    return sees(query, key) ? scaled : -__builtin_inff();
  }

  float dropout(int query, int key) const {
    if (!attention.rngKeys)
      return 1;
    return attention.dropout(attention.rngKeys[first + clamp(query)], attention.dropoutKey,
                             blockY() * all.length + key);
  }

  const Attention &attention;
  int blockFirst = blockX() * tileRows;
  int warpFirst = blockFirst + warp() * warpRows;
};

inline float exp2(float x) { return __nvvm_ex2_approx_ftz_f(x); }

/// The greatest score of each of a lane's two queries so far, and the lane's share of the sum of
/// the weights, which are relative to it.
struct OnlineSoftmax {
  /// Turns products with the keys from `firstKey` on into weights, and sets `decay` to the factor
  /// that brings earlier weights to the same scale.
  template <int Slice>
  void advance(const Strip &strip, int firstKey, Accumulators<Slice> &scores) {
    float newMax[2] = {rowMax[0], rowMax[1]};
    scores.forEach([&](int half, int column, float &score) {
      score = strip.score(score, strip.row(half), firstKey + column);
      newMax[half] = max(newMax[half], score);
    });
    repeat<2>([&](int half) {
      newMax[half] = maxOverRow(newMax[half]);
      rescale[half] = exp2(rowMax[half] - newMax[half]);
      rowMax[half] = newMax[half];
      rowSum[half] *= rescale[half];
    });
    scores.forEach([&](int half, int, float &score) {
      score = exp2(score - rowMax[half]);
      rowSum[half] += score;
    });
  }

  /// One over the sum of a query's weights, or zero if it sees no key. The whole warp must call it.
  float normaliser(int half) const {
    float sum = sumOverRow(rowSum[half]);
    return sum == 0 ? 0 : __nvvm_rcp_approx_ftz_f(sum);
  }

  /// Finite at first, so that no difference is NaN.
  float rowMax[2] = {-1e30F, -1e30F};
  float rowSum[2] = {};
  float rescale[2] = {};
};

/// Defines an entry point for each head size.
// NOLINTBEGIN(bugprone-macro-parentheses): `function` names a template.
#define KILN_FOR_HEAD_SIZES(name, function, Operands)                                              \
  extern "C" void name##32(const Operands &operands) { function<32>(operands); }                   \
  extern "C" void name##64(const Operands &operands) { function<64>(operands); }                   \
  extern "C" void name##128(const Operands &operands) { function<128>(operands); }
// NOLINTEND(bugprone-macro-parentheses)

} // namespace kiln::cuda
