// Declares the files that each command reads and writes, and checks that no output overwrites an
// input.
#pragma once

#include "tools/flags/CommandLine.h"

namespace kiln {

/// Throws if an output of the command is one of its inputs or another of its outputs, under any
/// name or link. Every command calls this before it writes anything.
void rejectOverlappingFiles(const CommandLine &line, Command command);

/// Whether the check knows how commands use this flag's path.
bool declaresFileUse(std::string_view flag);

} // namespace kiln
