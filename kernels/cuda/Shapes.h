// What the compiler must know of the hand-written kernels: their number formats and their blocks.
#pragma once

namespace kiln::cuda {

constexpr int warpLanes = 32;

enum class Format { F32, Bf16, F16 };

/// Fused attention: a block owns this many queries, or keys, and takes the others as many at a
/// time.
constexpr int tileRows = 64;
constexpr int attentionThreads = 128;

/// The padding puts the same column of 8 consecutive rows in different banks.
constexpr int tileRowBytes(int headSize) { return 2 * (headSize + 8); }

/// Two tiles in use and two on their way.
constexpr int attentionSharedBytes(int headSize) { return 4 * tileRows * tileRowBytes(headSize); }

/// Plain attention: a block owns a square of the result.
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
