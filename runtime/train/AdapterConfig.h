// Writes the adapter_config.json of a trained adapter.
#pragma once

#include "runtime/pef/Program.h"

namespace kiln {

/// `model` describes the bound checkpoint, and has a Lora table.
std::string formatAdapterConfig(const pef::ModelT &model,
                                const pef::Tables<pef::ParameterT> &parameters);

} // namespace kiln
