// Reads a dataset's metadata: the YAML header of its README.md, which declares configs and
// features.
#pragma once

#include "runtime/base/Json.h"

namespace kiln {

/// Returns an object in which every scalar is a string. It is empty if the card has no YAML header.
Json readDatasetCard(std::string_view readme, std::string_view source);

} // namespace kiln
