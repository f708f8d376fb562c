// What the compiler must know about the hand-written kernels: their number formats and block sizes.
#pragma once

namespace kiln::cuda {

constexpr int warpLanes = 32;

enum class Format { F32, Bf16, F16 };

constexpr int bytesOf(Format format) { return format == Format::F32 ? 4 : 2; }

/// Attention on tensor cores: a block owns this many queries and streams the keys in tiles of as
/// many rows, or the other way round.
constexpr int tileRows = 64;
constexpr int attentionThreads = 128;

/// Each row of a tile is followed by room for a note. That padding also puts the same column of 8
/// consecutive rows in different banks.
constexpr int rowNoteBytes = 16;
constexpr int tileRowBytes(int headSize, Format format) {
  return headSize * bytesOf(format) + rowNoteBytes;
}

/// Double buffering: two tiles are in use while the next two are copied.
constexpr int attentionSharedBytes(int headSize, Format format) {
  return 4 * tileRows * tileRowBytes(headSize, format);
}

/// Any other attention: a block owns a square tile of the result.
constexpr int plainTileSize = 64;
constexpr int plainThreads = 256;
constexpr int plainKBlock = 16;
/// The padding keeps rows aligned to 16 bytes, and spreads a column over the banks.
constexpr int plainStride = plainTileSize + 4;
constexpr int plainSharedBytes = 2 * plainKBlock * plainStride * 4;

/// Scatter: a warp owns a band of one row's columns.
constexpr int scatterThreads = 128;
constexpr int scatterColumns = 512;
/// The rows with one index are summed within chunks first, which bounds the longest serial sum.
constexpr int scatterChunk = 128;

} // namespace kiln::cuda
