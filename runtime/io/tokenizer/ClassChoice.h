// Chooses a tokenizer's class as `AutoTokenizer` does.
#pragma once

#include "runtime/base/Json.h"

namespace kiln {

/// `named` is the class in tokenizer_config.json, or null. `modelConfig` is config.json, or an
/// empty object. Returns null if the model type implies a class that Kiln does not know.
Json chooseTokenizerClass(const Json &named, const Json &modelConfig);

} // namespace kiln
