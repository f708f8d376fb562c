// Infers the task from a training file's labels, for a checkpoint that has no classification head.
#pragma once

#include "runtime/io/data/DataSource.h"

namespace kiln {

/// Returns "text-classification", "token-classification" or "squad", or nullopt for an unlabelled
/// corpus. Throws if it is unclear whether a column holds labels.
std::optional<std::string> inferTaskFromLabels(const DataSource &source);

/// Whether the source is a directory of images, or a binary table with a column of them.
bool holdsImages(const DataSource &source);

} // namespace kiln
