// The plain build of a model, against which `kiln verify` compares an artifact.
#pragma once

#include "runtime/pef/Artifact.h"

namespace kiln {

class CommandLine;

/// Compiles the artifact's model at -O0 in fp32 with no decision files. `line` may say where the
/// checkpoint is now. The file is mapped, and already removed from the disk.
std::unique_ptr<Artifact> compileReference(const Artifact &artifact, const CommandLine &line);

/// The flag's value in `line`, or else in the artifact's compile, or else "".
std::string givenOrRecorded(std::string_view flag, const CommandLine &line,
                            const Artifact &artifact);

} // namespace kiln
