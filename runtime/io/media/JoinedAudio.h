// Concatenated files are split before they are decoded.
#pragma once

#include <string_view>

namespace kiln {

/// Returns the size of the first file in `bytes`, which may be several audio files concatenated by
/// `cat` or by a stream recorder. A demuxer would stop after the first file, or fail on the second
/// one's header. Throws if the first file's declared size differs from its real size.
size_t firstAudioFileBytes(std::string_view bytes);

} // namespace kiln
