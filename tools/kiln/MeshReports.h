// The mesh sections of `kiln inspect`: how each tensor is sharded, and which collectives run.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// The number of ranks on each mesh axis, and the sharded parameters.
Json describeMesh(const pef::ProgramT &program);

/// The collectives that the entry point starts, in order.
Json describeCollectives(const pef::ProgramT &program, const pef::EntryPointT &entry);

/// The sharding and the collectives as text. Empty for a single rank.
std::string explainMesh(const pef::ProgramT &program);

} // namespace kiln
