// Builds the ops on a tensor with an element for each pair of a query and a key, in the form that
// the pass `fuse-attention` matches.

#pragma once

#include "compiler/import/Emitter.h"

namespace kiln::aten {

/// The sum of query · key over static axes, if both have as many positions of their own. Otherwise
/// null.
Term multiplyByKeys(Emitter &e, Term query, Term key, ArrayRef<Axis> summed);
/// The softmax along a dimension, if that is the keys' of such a product. Otherwise null.
Term softmaxOverKeys(Emitter &e, Term scores, ArrayRef<Axis> dim);
/// The sum of weights · values over the keys, if `weights` has an element for each pair. Otherwise
/// null.
Term multiplyByValues(Emitter &e, Term weights, Term values, ArrayRef<Axis> summed);
/// Reduces a term with two lengths along that of its keys.
Term reduceOverKeys(Emitter &e, Term term, graph::Reduction function, Axis key);
/// Stores a term with two lengths. Unless it loads scores, `key` may say which is that of the keys.
Stored storePairs(Emitter &e, Term term, ArrayRef<Axis> key = {});

/// The term as a product of another and a number.
std::pair<Term, double> splitScale(Term term);

} // namespace kiln::aten
