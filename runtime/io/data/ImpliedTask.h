// The task that a training file's labels imply, for a checkpoint that has no head for labels.
#pragma once

#include "runtime/io/data/DataSource.h"

namespace kiln {

/// "text-classification", "token-classification" or "squad". Nothing for a corpus.
/// Throws if a column may or may not hold labels.
std::optional<std::string> findImpliedTask(const DataSource &source);

} // namespace kiln
