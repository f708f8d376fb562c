// What `kiln inspect` says of a mesh: how each tensor is divided, and what the ranks exchange.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// The ranks along each axis, and the parameters that are divided.
Json describeMesh(const pef::ProgramT &program);

/// The collectives that the entry point starts, in order.
Json describeCollectives(const pef::ProgramT &program, const pef::EntryPointT &entry);

/// Both as text, or nothing for one rank.
std::string explainMesh(const pef::ProgramT &program);

} // namespace kiln
