// Reads a dataset's metadata: the YAML header of its README.md, which declares configs and
// features.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/data/DataSource.h"

namespace kiln {

/// Returns an object in which every scalar is a string. It is empty if the card has no YAML header.
Json readDatasetCard(std::string_view readme, std::string_view source);

// `datasets` stores the names of ClassLabel classes in its `features`.

/// Accepts the features of an Arrow schema's metadata (an object) or of a dataset card (a list). A
/// column may hold one ClassLabel or a list of them.
ClassNames findClassNames(const Json &features);

/// Replaces each class id with its name, like `ClassLabel.int2str`. -1 means unlabelled, and
/// becomes null.
void replaceClassIdsWithNames(Json &cell, const std::vector<std::string> &names);

} // namespace kiln
