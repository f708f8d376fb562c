// What the forward and the backward of fused attention share: their operands, a warp's strip of
// rows, and the online softmax.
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
  /// The compiler generates this function from the same formula as every other dropout.
  float (*dropout)(int rngKeys, int key, int index);
  int dropoutKey;
  /// The start of the block's shared memory.
  Word shared;
};

/// The 16 rows of a head that a warp owns. They are queries, except in the kernel for dK and dV,
/// where they are keys.
struct Strip : Head {
  explicit Strip(const Attention &attention) : Head(attention.heads), attention(attention) {}

  bool isBlockIdle() const { return blockFirst >= length; }
  bool isActive() const { return warpFirst < length; }
  /// The number of rows left in the sequence. It may be negative, or more than the warp holds.
  int rows() const { return length - warpFirst; }
  int row(int half) const { return warpFirst + ownRow(half); }

  /// The strip's rows of a tensor. An idle warp gets a row that is safe to read.
  Matrix own(const Matrix &tensor) const { return of(tensor).from(clamp(warpFirst), 0); }

  template <int Size>
  LhsFragment<Size> read(const Matrix &tensor) const {
    return {attention.queries.format, own(tensor), length - clamp(warpFirst)};
  }

  /// Turns an element of Q·Kᵀ into a score, scaled for exp2. A masked key's score is minus
  /// infinity.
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

/// The state of the online softmax for a lane's two queries: the maximum score so far, and the
/// lane's part of the sum of the weights, which are relative to that maximum.
struct OnlineSoftmax {
  /// Turns the slice of Q·Kᵀ that starts at `firstKey` into weights, and sets `rescale` to the
  /// factor that brings all earlier weights to the new maximum.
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

  /// Returns the reciprocal of a query's sum of weights, or zero if all its keys are masked. The
  /// whole warp must call it.
  float normalizer(int half) const {
    float sum = sumOverRow(rowSum[half]);
    return sum == 0 ? 0 : __nvvm_rcp_approx_ftz_f(sum);
  }

  /// The initial value is finite, so that no difference is NaN.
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
