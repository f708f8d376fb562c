// The dropout mask, which is a pure function and is never stored.
#pragma once

#include "dialects/graph/Expr.h"

#include <array>

namespace kiln::kernel {

using graph::Expr;

struct DropoutMask {
  /// For a dropout on rows of features.
  static DropoutMask ofRows(double rate) { return {rate, false}; }
  /// For a dropout on [rows, heads, length], such as attention's weights. Hashing is much of that
  /// kernel's work. An even length keeps each pair within one head, and so within one shard.
  static DropoutMask ofHeads(double rate, int64_t length) { return {rate, length % 2 == 0}; }

  /// Returns what dropout multiplies an element by: zero or 1 / (1 - rate). The arguments are
  /// 32-bit integers: the row's RNG key, the op's key, and the element's position in its row.
  Expr getFactor(Expr rngKeys, Expr key, Expr position) const;
  /// The second step of `getFactor`, for a kernel that calls `getDropoutSeed` once for each row.
  Expr isDropped(Expr seed, Expr position) const;
  /// For a paired mask, `isDropped` at the even position `first + offset` and at the next. The
  /// work on each of those two terms folds away if it is a scalar or a constant.
  std::array<Expr, 2> isPairDropped(Expr seed, Expr first, Expr offset) const;

  double rate;
  /// Whether an even position and the next take their draws from one hash.
  bool isPaired;
};

Expr getDropoutSeed(Expr rngKeys, Expr key);

/// Returns the RNG key whose factor at each position is that of `rngKeys` at `offset` positions
/// later. For a paired mask, `offset` must be even.
Expr advanceRng(Expr rngKeys, Expr key, Expr offset);

} // namespace kiln::kernel
