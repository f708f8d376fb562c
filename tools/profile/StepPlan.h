// The calls that a step would make, found without making them.
#pragma once

#include "tools/profile/LaunchCost.h"
#include "tools/profile/Workload.h"

namespace kiln {

/// The tokens that a profile has a decoder write for each window.
size_t decodedTokens(const pef::ProgramT &program);

/// The entry point that takes a step's sequences.
size_t mainEntryOf(const pef::ProgramT &program);

/// What one call of that entry point can hold.
BatchLimits limitsOf(const pef::ProgramT &program);

/// A call of that entry point with all these samples, whatever its limits.
CallShape shapeOfCall(const pef::ProgramT &program, std::span<const SampleShape> samples);

/// The calls of one rank's step, in the order in which they start. They come from the packing and
/// the scheduler that `kiln run` uses, for as many `streams` and as if `tokenBudget` were compiled.
std::vector<CallShape> planStep(const pef::ProgramT &program, std::span<const SampleShape> samples,
                                size_t streams, size_t tokenBudget);

} // namespace kiln
