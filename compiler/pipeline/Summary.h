// What a compile tells the user.
#pragma once

#include "compiler/artifact/ArtifactWriter.h"
#include "compiler/decisions/Decisions.h"
#include "compiler/pipeline/Target.h"

namespace kiln {

/// Tells the user, on standard error, where a precision is slow on the target or another would be
/// faster. `wasChosen` says that a flag chose the precision.
void adviseOnPrecision(const Target &target, const Decisions &decisions, bool wasChosen);

/// Prints the artifact's model, the CPU features that each variant needs and its memory plan.
void printSummary(const std::filesystem::path &path, uint64_t fileBytes,
                  std::span<const Variant> variants, std::span<const TokenizerFile> tokenizer,
                  Phase phase, const Decisions &decisions);

} // namespace kiln
