// What a compile tells the user.
#pragma once

#include "compiler/decisions/Decisions.h"
#include "compiler/pipeline/Target.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// The artifact, what it needs of a CPU and its memory plan on standard output, and remarks
/// on the precision on standard error.
void printSummary(const CompileOptions &options, const pef::ProgramT &program,
                  std::span<const TokenizerFile> tokenizer, uint64_t fileBytes,
                  const Decisions &decisions, const Target &target);

} // namespace kiln
