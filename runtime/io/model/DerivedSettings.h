// The settings that a config class of `transformers` derives from others as it loads config.json.
#pragma once

#include "runtime/base/Json.h"

namespace kiln {

/// The values of `layer_types`, which also name the sections of `rope_parameters`.
constexpr const char *fullAttention = "full_attention", *slidingAttention = "sliding_attention";

/// Rewrites a config in the form that version 5 of `transformers` saves, so that a checkpoint of
/// either version can be bound to an artifact of the other. `config` already has the `overrides`.
/// Invalid values are mostly left for the front end to report.
void deriveSettings(Json &config, std::string_view family, const Json &overrides);

} // namespace kiln
