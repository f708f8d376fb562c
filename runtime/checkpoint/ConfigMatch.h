// Decides whether a checkpoint may be bound to an artifact that was compiled from another.
#pragma once

#include "runtime/hub/ModelFolder.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// Throws, with the compile command that would serve, if the folder's config.json differs from
/// Model.family or Model.config. A key that it lacks matches if the Setting's origin is "default".
/// A Setting whose origin is a flag ("--config_overrides") overrides this checkpoint too.
void requireMatchingConfig(const pef::ProgramT &program, const ModelFolder &folder);

} // namespace kiln
