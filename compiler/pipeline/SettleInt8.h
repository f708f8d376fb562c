// Confines int8 to the ops that can multiply bytes.
#pragma once

#include "compiler/frontend/Model.h"

namespace kiln {

/// Gives the precision `wider` to embeddings and attention that were asked for int8, and to linear
/// ops outside the layers unless a rule asked. Throws for int8 or smoothing that cannot be
/// honoured.
void settleInt8(Decisions &decisions, const Model &model, Precision wider);

} // namespace kiln
