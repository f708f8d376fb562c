// Finds the parts of an audio file that is several files, one behind the other, as `cat` and stream
// recorders make it. A demuxer would stop after the first, or stumble over the second's header.
#pragma once

#include <string_view>

namespace kiln {

/// The length of the first file in `bytes`, which is all of them unless another follows. Throws if
/// that file declares another length than it has.
size_t firstAudioFileBytes(std::string_view bytes);

} // namespace kiln
