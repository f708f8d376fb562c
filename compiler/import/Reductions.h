// The ops that combine the elements along some axes: sums, products of matrices and the like. Each
// takes terms whose axes have been aligned, and returns the term of its result.

#pragma once

#include "compiler/import/Emitter.h"

namespace kiln::aten {

Term sumOver(Emitter &e, Term term, ArrayRef<Axis> axes);
Term meanOver(Emitter &e, Term term, ArrayRef<Axis> axes);
Term maxOver(Emitter &e, Term term, ArrayRef<Axis> axes);
/// The sum of left · right, plus `bias` unless that is null.
Term contract(Emitter &e, Term left, Term right, ArrayRef<Axis> summed, Term bias = {});
Term softmax(Emitter &e, Term term, ArrayRef<Axis> dim);
Term cumulativeSum(Emitter &e, Term term, ArrayRef<Axis> dim);

} // namespace kiln::aten
