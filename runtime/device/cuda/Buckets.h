// Rounds counts of rows up to few values, so that a GPU can replay one graph for many batches.
#pragma once

#include "runtime/pef/Program.h"

#include <span>

namespace kiln {

/// The filled rows of each space: at least one, at least its count and at most its bound. Past 256
/// rows, less than a sixteenth is filler.
std::vector<int64_t> filledRows(const pef::ProgramT &program, std::span<const int64_t> counts);

/// The spaces whose rows shape an entry point's launches, in order.
std::vector<size_t> spacesOf(const pef::EntryPointT &entry, const pef::ProgramT &program);

} // namespace kiln
