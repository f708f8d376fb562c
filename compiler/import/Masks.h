// Finds out what a formula on attention's scores does to each pair of a query and a key, by
// evaluating the parts that depend only on their positions. So it does not matter how a mask is
// written.

#pragma once

#include "compiler/import/Emitter.h"

namespace kiln::aten {

/// A score or a value at or below this stands for minus infinity, as BERT's -10,000 does.
constexpr double hiddenScore = -5000;

struct Pairs {
  Axis query, key;
};

/// The keys that a query sees, as in `#graph.heads`.
struct Visibility {
  bool isCausal = false;
  std::optional<int64_t> window;
};

/// The least of these ranges outside which the formula hides every key. Notes if it does not hide
/// the padding.
Visibility findVisibility(Emitter &e, Term scores, Pairs pairs);
/// Whether a mask is sure to leave every query a key to attend to.
bool showsEachQueryAKey(Term isVisible, Pairs pairs);
/// Replaces each part that is the same for all visible pairs with its value.
Term simplifyWithin(Emitter &e, Term scores, Pairs pairs, Visibility visibility);
/// Whether a term of the two positions alone depends only on their difference.
bool dependsOnDistance(Emitter &e, Term term, Pairs pairs);
/// Such a term, for a query that comes `distance` positions after its key.
Term atDistance(Term term, Pairs pairs, Term distance);

} // namespace kiln::aten
