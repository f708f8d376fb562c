// What the forward and the backward of attention on tensor cores share: a warp's strip of rows, and
// the online softmax.
#pragma once

#include "kernels/cuda/AttentionOperands.h"
#include "kernels/cuda/Fragments.h"

namespace kiln::cuda {

/// The 16 rows of a head that a warp owns. They are queries, except in the kernel for dK and dV,
/// where they are keys.
struct Strip : AttentionHead {
  using AttentionHead::AttentionHead;

  bool isBlockIdle() const { return blockFirst >= length; }
  bool isActive() const { return warpFirst < length; }
  /// The number of rows left in the sequence. It may be negative, or more than the warp holds.
  int rows() const { return length - warpFirst; }
  int row(int half) const { return warpFirst + ownRow(half); }

  /// Whether this lane is the one that writes a value for the whole of that row.
  bool leads(int half) const { return lane() % 4 == 0 && row(half) < length; }

  /// The strip's rows of a tensor. An idle warp gets a row that is safe to read.
  Matrix own(const Matrix &tensor) const { return of(tensor).from(clamp(warpFirst), 0); }

  template <int Size>
  LhsFragment<Size> read(const Matrix &tensor) const {
    return {attention.queries.format, own(tensor), length - clamp(warpFirst)};
  }

  template <int Size>
  LhsFragment<Size> readKeys(const Matrix &tensor) const {
    return {attention.queries.format, keysOf(tensor).from(clamp(warpFirst), 0),
            length - clamp(warpFirst)};
  }

  /// The factor that turns an element of Q·Kᵀ into a score in base 2.
  float scale() const { return all.scale * log2e; }

  /// Applies the `score_mod` to the strip's slice of Q·Kᵀ, and sets masked elements to minus
  /// infinity.
  template <int Slice>
  void modifyAndMask(int firstKey, Accumulators<Slice> &dots) const {
    if (attention.mod.apply)
      dots.forEach([&](int half, int column, float &dot) {
        dot = score(dot, row(half), firstKey + column).value() * (1 / all.scale);
      });
    // Most slices lie wholly among the keys that every query of the strip sees.
    if (all.mask || firstKey + Slice > endOfKeys(warpFirst + 1) ||
        (hasWindow() && firstKey < beginOfWindow(warpFirst + warpRows - 1)))
      dots.forEach([&](int half, int column, float &dot) {
        dot = sees(row(half), firstKey + column) ? dot : -__builtin_inff();
      });
  }

  int blockFirst = blockX() * tileRows;
  int warpFirst = blockFirst + warp() * warpRows;
};

/// The state of the online softmax for a lane's two queries: the maximum score so far, and the
/// lane's part of the sum of the weights, which are relative to that maximum.
struct OnlineSoftmax {
  /// Turns a slice of Q·Kᵀ into weights, and sets `rescale` to the factor that brings all earlier
  /// weights to the new maximum.
  template <int Slice>
  void advance(Accumulators<Slice> &dots, float scale) {
    float maxDot[2] = {dots.values[0][0], dots.values[0][2]};
    dots.forEach([&](int half, int, float dot) { maxDot[half] = max(maxDot[half], dot); });
    repeat<2>([&](int half) {
      float newMax = max(rowMax[half], maxOverRow(maxDot[half]) * scale);
      rescale[half] = exp2(rowMax[half] - newMax);
      rowMax[half] = newMax;
      rowSum[half] *= rescale[half];
    });
    dots.forEach([&](int half, int, float &dot) {
      dot = exp2(fma(dot, scale, -rowMax[half]));
      rowSum[half] += dot;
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
