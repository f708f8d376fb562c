// The checksum of the FlatBuffer and of each segment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>

namespace kiln::pef {

constexpr size_t checksumChunkBytes = size_t{2} << 20;

/// XXH3-64 of the XXH3-64 hashes of the chunks, so that `threads` threads can share the work. They
/// call `done` with each chunk that they have read.
uint64_t checksum(std::span<const std::byte> bytes, int threads = 1,
                  const std::function<void(std::span<const std::byte>)> &done = nullptr);

/// That of a regular file's contents, which do not stay in memory. Nothing for any other path.
std::optional<uint64_t> checksumOfFile(const std::filesystem::path &path, int threads = 1);

} // namespace kiln::pef
