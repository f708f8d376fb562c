// The directory of cached artifacts. An entry is the file <key>.pef, which is written atomically,
// and <key>.lock, whose modification time says when the entry was last used.
#pragma once

#include "runtime/base/Files.h"

#include <vector>

namespace kiln {

struct CacheEntry {
  std::filesystem::path path;
  uint64_t bytes;
  std::filesystem::file_time_type lastUse;
};

/// KILN_CACHE_SIZE, or its default.
uint64_t getCacheSizeBound();

/// The most recently used first. Files with other names than a key's are not entries.
std::vector<CacheEntry> listCacheEntries(const std::filesystem::path &directory);

/// Does nothing in a directory that cannot be written.
void markCacheEntryUsed(const std::filesystem::path &entry);

/// Holds the lock until the result is destroyed. If the file system has no locks, the caller goes
/// on without one.
FileDescriptor lockCacheEntry(const std::filesystem::path &entry);

/// Removes the least recently used entries until the rest fit in `bytes`, and returns them. It
/// spares `kept`. A process that has an entry open can go on using it.
std::vector<CacheEntry> pruneCache(const std::filesystem::path &directory, uint64_t bytes,
                                   const std::filesystem::path &kept = {});

} // namespace kiln
