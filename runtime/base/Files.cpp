// Uses POSIX calls instead of streams, so that every error can include strerror(errno).
#include "runtime/base/Files.h"

#include "runtime/base/Error.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace kiln {

static FileDescriptor openToRead(const std::filesystem::path &path, std::string_view role,
                                 int flags) {
  FileDescriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | flags));
  if (file.get() < 0)
    throw badInput("cannot open {} '{}': {}", role, path.string(), std::strerror(errno));
  return file;
}

std::string readFile(const std::filesystem::path &path, std::string_view role, uint64_t limit) {
  FileDescriptor file = openToRead(path, role, 0);
  auto checkSize = [&](uint64_t size) {
    if (size > limit)
      throw badInput("{} '{}' is larger than the limit of {} bytes", role, path.string(), limit);
    return size;
  };
  std::string text;
  if (struct stat status{}; ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode))
    text.reserve(checkSize(status.st_size));
  std::array<char, 1 << 16> block;
  while (ssize_t count = ::read(file.get(), block.data(), block.size())) {
    if (count < 0 && errno == EINTR)
      continue;
    if (count < 0)
      throw badInput("cannot read {} '{}': {}", role, path.string(), std::strerror(errno));
    checkSize(text.size() + count);
    text.append(block.data(), count);
  }
  return text;
}

static int64_t modificationTime(const struct stat &status) {
  return status.st_mtim.tv_sec * 1'000'000'000ULL + status.st_mtim.tv_nsec;
}

MappedFile::MappedFile(const std::filesystem::path &path, std::string_view role,
                       bool trackChanges) {
  // Opening a named pipe would otherwise wait for a writer.
  FileDescriptor file = openToRead(path, role, O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))
    throw badInput("{} '{}' is not a regular file", role, path.string());
  if (status.st_size == 0)
    return;
  void *address = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED)
    throw failure("cannot map {} '{}': {}", role, path.string(), std::strerror(errno));
  mapping = {static_cast<const std::byte *>(address), static_cast<size_t>(status.st_size)};
  changeTime = modificationTime(status);
  if (trackChanges)
    trackedFile = std::move(file);
}

bool MappedFile::hasChanged() const {
  struct stat status{};
  return trackedFile.get() >= 0 && ::fstat(trackedFile.get(), &status) == 0 &&
         modificationTime(status) != changeTime;
}

MappedFile::MappedFile(MappedFile &&other) noexcept { *this = std::move(other); }

MappedFile &MappedFile::operator=(MappedFile &&other) noexcept {
  std::swap(mapping, other.mapping);
  std::swap(trackedFile, other.trackedFile);
  std::swap(changeTime, other.changeTime);
  std::swap(isDetached, other.isDetached);
  return *this;
}

MappedFile::~MappedFile() {
  if (!mapping.empty())
    ::munmap(const_cast<std::byte *>(mapping.data()), mapping.size());
}

void MappedFile::detach() {
  void *copy =
      ::mmap(nullptr, mapping.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (copy == MAP_FAILED)
    throw std::bad_alloc();
  ::madvise(copy, mapping.size(), MADV_HUGEPAGE);
  copyOut(mapping, static_cast<std::byte *>(copy));
  ::mprotect(copy, mapping.size(), PROT_READ);
  ::munmap(const_cast<std::byte *>(mapping.data()), mapping.size());
  mapping = {static_cast<const std::byte *>(copy), mapping.size()};
  isDetached = true;
  trackedFile = FileDescriptor();
}

void MappedFile::release(std::span<const std::byte> range) const {
  auto page = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
  auto first = reinterpret_cast<uintptr_t>(range.data());
  uintptr_t begin = (first + page - 1) / page * page;
  uintptr_t end = (first + range.size()) / page * page;
  if (begin < end && !isDetached)
    ::madvise(reinterpret_cast<void *>(begin), end - begin, MADV_DONTNEED);
}

void MappedFile::copyOut(std::span<const std::byte> range, std::byte *destination) const {
  constexpr size_t chunkBytes = 8 << 20;
  for (size_t first = 0; first < range.size(); first += chunkBytes) {
    size_t size = std::min(chunkBytes, range.size() - first);
    std::memcpy(destination + first, range.data() + first, size);
    release(range.first(first + size));
  }
}

} // namespace kiln
