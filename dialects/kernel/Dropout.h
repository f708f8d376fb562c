// The dropout mask, which is a pure function and is never stored.
#pragma once

#include "dialects/graph/Expr.h"

namespace kiln::kernel {

using graph::Expr;

/// Returns what dropout multiplies an element by: zero or 1 / (1 - rate). The arguments are 32-bit
/// integers: the row's RNG key, the op's key, and the element's position in its row.
Expr getDropoutFactor(Expr rngKeys, Expr key, Expr position, double rate);

/// The two steps of `getDropoutFactor`, for a kernel that takes the first only once for each row.
Expr getDropoutSeed(Expr rngKeys, Expr key);
Expr isDropped(Expr seed, Expr position, double rate);

/// Returns the RNG key whose factor at each position is that of `rngKeys` at `offset` positions
/// later.
Expr advanceRng(Expr rngKeys, Expr key, Expr offset);

} // namespace kiln::kernel
