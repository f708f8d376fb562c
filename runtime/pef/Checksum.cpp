// Hashes chunks on several threads, as fast as memory delivers them.
#include "runtime/pef/Checksum.h"

#include "runtime/base/Files.h"

#define XXH_INLINE_ALL
#include <sys/mman.h>
#include <xxhash.h>

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

namespace kiln::pef {

uint64_t xxh3Avx2(const void *data, size_t size);

static uint64_t xxh3(std::span<const std::byte> bytes) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2"))
    return xxh3Avx2(bytes.data(), bytes.size());
#endif
  return XXH3_64bits(bytes.data(), bytes.size());
}

/// Maps a chunk's pages in one system call in place of many faults. Where the call fails (an old
/// kernel, an unaligned chunk) the faults do the same work.
static void populate(std::span<const std::byte> chunk) {
  constexpr int populateRead = 22; // MADV_POPULATE_READ, which older headers lack.
  ::madvise(const_cast<std::byte *>(chunk.data()), chunk.size(), populateRead);
}

uint64_t checksum(std::span<const std::byte> bytes, int threads,
                  const std::function<void(std::span<const std::byte>)> &done) {
  std::vector<uint64_t> hashes((bytes.size() + checksumChunkBytes - 1) / checksumChunkBytes);
  std::atomic<size_t> next = 0;
  auto hashChunks = [&] {
    for (size_t i = next++; i < hashes.size(); i = next++) {
      std::span<const std::byte> chunk = bytes.subspan(i * checksumChunkBytes);
      chunk = chunk.first(std::min(chunk.size(), checksumChunkBytes));
      populate(chunk);
      hashes[i] = xxh3(chunk);
      if (done)
        done(chunk);
    }
  };
  {
    // More threads than this only wait for memory.
    constexpr size_t usefulThreads = 16;
    std::vector<std::jthread> others;
    while (others.size() + 1 < std::min({size_t(threads), hashes.size(), usefulThreads}))
      others.emplace_back(hashChunks);
    hashChunks();
  }
  return xxh3(std::as_bytes(std::span(hashes)));
}

std::optional<uint64_t> checksumOfFile(const std::filesystem::path &path, int threads) {
  if (std::error_code ignored;
      !std::filesystem::is_regular_file(path, ignored) || ::access(path.c_str(), R_OK) != 0)
    return std::nullopt;
  MappedFile file(path, "input");
  return checksum(file.bytes(), threads, std::bind_front(&MappedFile::release, &file));
}

} // namespace kiln::pef
