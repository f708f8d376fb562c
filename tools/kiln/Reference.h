// The plain build of a model, against which `kiln verify` compares an artifact.
#pragma once

#include "runtime/pef/Artifact.h"

namespace kiln {

class CommandLine;

/// Compiles the reference: the artifact's model at -O0 in fp32, with no decision files and only the
/// flags that define the model. `line` may give a new location for the checkpoint. The returned
/// artifact is memory-mapped, and its file has already been deleted.
std::unique_ptr<Artifact> compileReference(const Artifact &artifact, const CommandLine &line);

/// Returns the flag's value from `line`, or else the value recorded at compile time, or else "".
std::string givenOrRecorded(std::string_view flag, const CommandLine &line,
                            const Artifact &artifact);

} // namespace kiln
