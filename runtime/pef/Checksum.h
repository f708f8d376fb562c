// The checksum of the FlatBuffer and of each segment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln::pef {

constexpr size_t checksumChunkBytes = size_t{2} << 20;

/// XXH3-64 of the XXH3-64 hashes of the chunks, so that `threads` threads can share the work.
uint64_t checksum(std::span<const std::byte> bytes, int threads = 1);

} // namespace kiln::pef
