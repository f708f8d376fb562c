// Reads the YAML at the top of a data set's README.md, which declares its configs and features.
#pragma once

#include "runtime/base/Json.h"

namespace kiln {

/// An object in which every scalar is a string. It is empty if the card has no such block.
Json readDatasetCard(std::string_view readme, std::string_view source);

} // namespace kiln
