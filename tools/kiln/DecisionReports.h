// An artifact's decisions, written for people and as a decision file.
#pragma once

#include "runtime/pef/Program.h"

#include <string>

namespace kiln {

/// The program's and each module's settings, with the flag, line or default behind each.
std::string explainDecisions(const pef::ProvenanceT &provenance);

/// A decision file that states every setting.
std::string dumpDecisions(const pef::ProgramT &program);

} // namespace kiln
