// File access on POSIX descriptors, so that every error carries the system's reason.
#include "runtime/base/Files.h"

#include "runtime/base/Error.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace kiln {

static Descriptor openToRead(const std::filesystem::path &path, std::string_view role, int flags) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | flags));
  if (file.get() < 0)
    throw badInput("cannot open {} '{}': {}", role, path.string(), std::strerror(errno));
  return file;
}

std::string readFile(const std::filesystem::path &path, std::string_view role, uint64_t limit) {
  Descriptor file = openToRead(path, role, 0);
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

void writeAll(int descriptor, std::string_view bytes, const std::filesystem::path &name) {
  while (!bytes.empty()) {
    ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd request{descriptor, POLLOUT, 0};
      ::poll(&request, 1, -1);
    } else if (errno != EINTR) {
      throw failure("cannot write '{}': {}", name.string(), std::strerror(errno));
    }
  }
}

MappedFile::MappedFile(const std::filesystem::path &path, std::string_view role) {
  // Opening a named pipe would otherwise wait for a writer.
  Descriptor file = openToRead(path, role, O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))
    throw badInput("{} '{}' is not a regular file", role, path.string());
  if (status.st_size == 0)
    return;
  void *address = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  if (address == MAP_FAILED)
    throw failure("cannot map {} '{}': {}", role, path.string(), std::strerror(errno));
  mapping = {static_cast<const std::byte *>(address), static_cast<size_t>(status.st_size)};
}

MappedFile::MappedFile(MappedFile &&other) noexcept : mapping(std::exchange(other.mapping, {})) {}

MappedFile &MappedFile::operator=(MappedFile &&other) noexcept {
  std::swap(mapping, other.mapping);
  return *this;
}

MappedFile::~MappedFile() {
  if (!mapping.empty())
    ::munmap(const_cast<std::byte *>(mapping.data()), mapping.size());
}

void MappedFile::release(std::span<const std::byte> range) const {
  auto page = static_cast<uintptr_t>(::sysconf(_SC_PAGESIZE));
  auto first = reinterpret_cast<uintptr_t>(range.data());
  uintptr_t begin = (first + page - 1) / page * page;
  uintptr_t end = (first + range.size()) / page * page;
  if (begin < end)
    ::madvise(reinterpret_cast<void *>(begin), end - begin, MADV_DONTNEED);
}

void MappedFile::copyOut(std::span<const std::byte> range, std::byte *destination) const {
  constexpr size_t pieceBytes = 8 << 20;
  for (size_t first = 0; first < range.size(); first += pieceBytes) {
    size_t size = std::min(pieceBytes, range.size() - first);
    std::memcpy(destination + first, range.data() + first, size);
    release(range.first(first + size));
  }
}

AtomicFile::AtomicFile(std::filesystem::path target)
    : path(std::move(target)), temporary(fmt::format("{}.{}.tmp", path.string(), ::getpid())) {
  std::error_code ignored; // A folder that cannot be made shows in the error of `open`.
  if (std::filesystem::is_directory(path, ignored))
    throw badInput("cannot write '{}': it is a folder", path.string());
  std::filesystem::create_directories(path.parent_path(), ignored);
  // A file without a name vanishes with the process, however that ends. Naming it needs /proc.
  if (::access("/proc/self/fd", X_OK) == 0)
    descriptor = Descriptor(
        ::open((path.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  isUnnamed = descriptor.get() >= 0;
  if (!isUnnamed)
    descriptor =
        Descriptor(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (descriptor.get() < 0)
    throw badInput("cannot write '{}': {}", path.string(), std::strerror(errno));
}

AtomicFile::~AtomicFile() {
  if (descriptor.get() >= 0)
    ::unlink(temporary.c_str());
}

void AtomicFile::commit() {
  auto giveTemporaryName = [&] {
    ::unlink(temporary.c_str());
    return ::linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", descriptor.get()).c_str(), AT_FDCWD,
                    temporary.c_str(), AT_SYMLINK_FOLLOW);
  };
  if (::fsync(descriptor.get()) != 0 || (isUnnamed && giveTemporaryName() != 0) ||
      ::rename(temporary.c_str(), path.c_str()) != 0)
    throw failure("cannot write '{}': {}", path.string(), std::strerror(errno));
  descriptor = Descriptor();
}

void writeFile(const std::filesystem::path &path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

} // namespace kiln
