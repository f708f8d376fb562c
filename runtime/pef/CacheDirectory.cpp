// Other processes may change the directory at any time, so a file that has vanished is no error.
#include "runtime/pef/CacheDirectory.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace kiln {

namespace fs = std::filesystem;

static fs::path lockPathOf(fs::path entry) { return entry.replace_extension(".lock"); }

static FileDescriptor openLockOf(const fs::path &entry) {
  return FileDescriptor(::open(lockPathOf(entry).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
}

uint64_t getCacheSizeBound() {
  // About forty artifacts of a base-sized model.
  constexpr uint64_t defaultBound = uint64_t{20} << 30;
  const char *given = std::getenv("KILN_CACHE_SIZE");
  if (!given || !*given)
    return defaultBound;
  if (std::optional<uint64_t> bytes = parseByteSize(given))
    return *bytes;
  throw badInput("KILN_CACHE_SIZE takes a size such as 8GiB or 500MB, not '{:.80}'", given);
}

std::vector<CacheEntry> listCacheEntries(const fs::path &directory) {
  constexpr size_t keyDigits = 32;
  std::vector<CacheEntry> entries;
  std::error_code error, ignored;
  for (fs::directory_iterator file(directory, ignored); file != fs::end(file);
       file.increment(ignored)) {
    const fs::path &path = file->path();
    std::string name = path.filename();
    if (name.find_first_not_of("0123456789abcdef") != keyDigits || name.substr(keyDigits) != ".pef")
      continue;
    CacheEntry entry{path, file->file_size(error),
                     std::max(fs::last_write_time(path, ignored),
                              fs::last_write_time(lockPathOf(path), ignored))};
    if (!error)
      entries.push_back(std::move(entry));
  }
  std::ranges::sort(entries, std::greater(), &CacheEntry::lastUse);
  return entries;
}

void markCacheEntryUsed(const fs::path &entry) { ::futimens(openLockOf(entry).get(), nullptr); }

FileDescriptor lockCacheEntry(const fs::path &entry) {
  std::error_code ignored; // If the directory cannot be created, `open` reports it.
  fs::create_directories(entry.parent_path(), ignored);
  FileDescriptor lock = openLockOf(entry);
  if (lock.get() < 0)
    throw badInput("cannot write '{}': {}; set KILN_CACHE to another directory",
                   lockPathOf(entry).string(), std::strerror(errno));
  ::flock(lock.get(), LOCK_EX);
  return lock;
}

std::vector<CacheEntry> pruneCache(const fs::path &directory, uint64_t bytes,
                                   const fs::path &kept) {
  std::vector<CacheEntry> entries = listCacheEntries(directory), removed;
  uint64_t total = 0;
  for (const CacheEntry &entry : entries)
    total += entry.bytes;
  for (; total > bytes && !entries.empty(); entries.pop_back()) {
    const CacheEntry &oldest = entries.back();
    std::error_code ignored;
    if (oldest.path == kept || !fs::remove(oldest.path, ignored))
      continue;
    fs::remove(lockPathOf(oldest.path), ignored);
    total -= oldest.bytes;
    removed.push_back(oldest);
  }
  return removed;
}

} // namespace kiln
