// The dropout mask, which is a pure function and is never stored.
#pragma once

#include "dialects/kernel/Expr.h"

namespace kiln::kernel {

/// What dropout multiplies an element by: zero or 1 / (1 - rate). The three are 32-bit integers:
/// the row's RNG key, the op's key, and the element's place in its row.
Expr getDropoutFactor(Expr rngKeys, Expr key, Expr position, double rate);

/// The RNG key whose factor at each place is that of `rngKeys` at `places` further on.
Expr advanceRng(Expr rngKeys, Expr key, Expr offset);

} // namespace kiln::kernel
