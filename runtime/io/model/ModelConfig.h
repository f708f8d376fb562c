// Reads config.json against the key table of its family.
#pragma once

#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// The values of --config_overrides, "a=1,b=relu", as a JSON object.
Json parseConfigOverrides(std::string_view text);

/// Reads the model's config.json. An adapter's task and the sizes of the tensors that it replaces
/// are treated as part of it, because PEFT does not save them in any config.
JsonFile findModelConfig(const ModelDirectory &directory);

/// Applies `overrides`, and throws for a key that the family's table rejects. The oldest configs
/// have no `model_type`, and get `usualFamily`.
ConfigObject checkModelConfig(JsonFile file, const Json &overrides,
                              std::string_view usualFamily = "");

/// The same for a model that PyTorch defines. Only the keys that Kiln itself reads have a table.
ConfigObject checkImportedConfig(JsonFile file, const Json &overrides);

/// Whether a key of config.json may affect the code of an imported model.
bool shapesImportedModel(std::string_view key);

/// The activation that sentence-transformers' CrossEncoder would apply to the logits, if the
/// checkpoint names one.
pef::ScoreFunction readScoreFunction(const ModelDirectory &directory, const ConfigObject &config);

} // namespace kiln
