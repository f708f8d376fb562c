// Rounds row counts up to a few bucket sizes, so that one CUDA graph can be replayed for many
// batches.
#pragma once

#include "runtime/pef/Program.h"

#include <span>

namespace kiln {

/// The row count of each space after padding to its bucket. It is at least one, at least the real
/// count, and at most the bound. Above 256 rows, less than a sixteenth is padding.
std::vector<int64_t> filledRows(const pef::ProgramT &program, std::span<const int64_t> counts);

/// The row spaces that affect an entry point's launches, in ascending order.
std::vector<size_t> spacesOf(const pef::EntryPointT &entry, const pef::ProgramT &program);

} // namespace kiln
