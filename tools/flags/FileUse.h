// What each command reads and writes, and the one check that no output destroys an input.
#pragma once

#include "tools/flags/CommandLine.h"

namespace kiln {

/// Throws if an output of the command is one of its inputs or another of its outputs, under any
/// name or link. Every command calls this before it writes anything.
void refuseOverlappingFiles(const CommandLine &line, Command command);

/// Whether the check knows what a command does with this flag's path.
bool declaresFileUse(std::string_view flag);

} // namespace kiln
