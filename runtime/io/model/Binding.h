// Decides whether a checkpoint may be bound to an artifact that was compiled from another, by
// comparing their descriptions.
#pragma once

#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// The checkpoint's config.json, with the compile-time --config_overrides applied.
ConfigObject readBoundConfig(const pef::ProgramT &program, const ModelDirectory &checkpoint);

/// Returns the artifact's description with the checkpoint's labels, score function, prompt and
/// tokenizer settings. The compile-time flags apply to this checkpoint too. Throws, suggesting a
/// compile command, if the checkpoint differs in anything that is baked into the code: the family,
/// a key in Model.config, the pooling and the modules after it, or the loss.
pef::ModelT bindDescription(const pef::ProgramT &program, const ModelDirectory &checkpoint);

} // namespace kiln
