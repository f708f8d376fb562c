// Prepares the user's decisions for the passes: checks them, and chooses the budgets.
#pragma once

#include "compiler/pipeline/Pipeline.h"

namespace kiln {

/// Throws for a request that the mesh or the target rules out, and resolves the token budget.
/// Whether a request suits its op is left to the pass that acts on it.
void checkRequests(Decisions &decisions, const Model &model, const Target &target);

/// The origin of a token budget that was sized from the batch.
constexpr std::string_view batchOrigin = "the batch size";

/// Raises a default token budget so that a batch of the longest sequences takes fewer calls, if the
/// target gains from that and the run still fits in memory.
void growTokenBudget(Decisions &decisions, const Model &model, const Target &target,
                     int64_t batchSize);

/// Makes the run fit `memory_budget`, if there is one. It lowers the token budget first and then,
/// if one sequence is still too much, recomputes the first layers. It changes nothing that a
/// decision file states. If the budget cannot be met, the error gives the smallest one that can.
void fitMemoryBudget(Decisions &decisions, const Model &model, const Target &target);

/// The token budget where nothing asks for another.
int64_t getUsualTokenBudget(const Decisions &decisions, const Model &model, const Target &target);

} // namespace kiln
