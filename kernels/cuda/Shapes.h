// What the compiler must know about the hand-written kernels: their number formats and block sizes.
#pragma once

namespace kiln::cuda {

constexpr int warpLanes = 32;

enum class Format { F32, Bf16, F16 };

constexpr int bytesOf(Format format) { return format == Format::F32 ? 4 : 2; }

/// Attention on tensor cores: a block owns `tileRows` queries, of which each warp has `warpRows`,
/// and streams the keys in tiles of as many rows, or the other way round.
constexpr int tileRows = 64, warpRows = 16;
constexpr int attentionThreads = tileRows / warpRows * warpLanes;

/// A tile has room for a note on each row.
constexpr int rowNoteBytes = 16;
constexpr int tileBytes(int headSize, Format format) {
  return tileRows * (headSize * bytesOf(format) + rowNoteBytes);
}

/// Double buffering: two tiles are in use while the next two are copied.
constexpr int streamBytes(int headSize, Format format) { return 4 * tileBytes(headSize, format); }

/// `wgmma` takes heads of one size, and needs a block's own rows in shared memory too.
constexpr int warpgroupHeadSize = 64;
constexpr int heldOperandBytes = tileRows * warpgroupHeadSize * 2;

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
