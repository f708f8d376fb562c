// An artifact's decisions, written for people and as a decision file.
#pragma once

#include "runtime/pef/Program.h"

#include <string>

namespace kiln {

/// The settings that took effect for the program and for each module. Each has its origin: a flag,
/// a line of a file, the default, or the reason that a pass reported.
std::string explainDecisions(const pef::ProvenanceT &provenance);

/// A decision file that states every setting.
std::string dumpDecisions(const pef::ProgramT &program);

} // namespace kiln
