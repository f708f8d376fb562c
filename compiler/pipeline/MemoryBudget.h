// Makes a run fit the user's `memory_budget`.
#pragma once

#include "compiler/pipeline/Pipeline.h"

namespace kiln {

/// Lowers the token budget and then, where one sequence is still too much, recomputes the first
/// layers. It changes nothing that a decision file states. Throws with the smallest budget that can
/// be met if this one cannot.
void fitMemoryBudget(const Model &model, const Target &target, Decisions &decisions);

} // namespace kiln
