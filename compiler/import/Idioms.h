// Recognizes the layers that models write out as arithmetic, and that `graph` has an op for.

#pragma once

#include "compiler/import/Emitter.h"

namespace kiln::aten {

/// Stores the term as a rotary embedding, a layer norm or an RMS norm, if it is one.
std::optional<Stored> storeIdiom(Emitter &e, Term term);
/// Whether the term may be a step of a norm, such as a tensor minus its mean, and not yet all of
/// it.
bool isPartOfNorm(Term term);

/// A layer norm over static axes, or without `isCentered` an RMS norm. The bias of that is zero.
struct Norm {
  Term input, weight, bias;
  Axes axes;
  double epsilon = 0;
  bool isCentered = true;
};

Stored storeNorm(Emitter &e, const Norm &norm);

} // namespace kiln::aten
