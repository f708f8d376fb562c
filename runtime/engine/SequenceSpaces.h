// The row spaces of an imported model that hold some rows of each sequence in turn, such as the
// patches of an image or the frames after a convolution.
#pragma once

#include "runtime/engine/Sequence.h"

namespace kiln {

class Stream;

/// Narrows the limits of a call to what the program's per-sequence spaces hold. The model may lack
/// a space of sequences or of tokens, and `limits` then has zero for it.
void limitBySequenceSpaces(const pef::ProgramT &program, BatchLimits &limits);

/// The fewest tokens that give a sequence rows in every space.
size_t shortestSequence(const pef::ProgramT &program);

/// Sets the row count of each per-sequence space, and fills the entry point's Space ports. The
/// stream must have the counts of sequences and tokens. `rngKeys` has a key for each sequence, or
/// is empty if there is no dropout.
void writeSequenceSpaces(const pef::ProgramT &program, const pef::EntryPointT &entry,
                         const MicroBatch &batch, std::span<const uint64_t> rngKeys,
                         Stream &stream);

} // namespace kiln
