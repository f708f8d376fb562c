// The temporary file is created in the destination's directory, so that `rename` is atomic.
#include "runtime/base/OutputFile.h"

#include "runtime/base/Error.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>

namespace kiln {

namespace fs = std::filesystem;

/// Linux's own limit on symbolic links in one path.
static constexpr int maxLinks = 40;

static Error cannotOpen(const fs::path &path) {
  return badInput("cannot write '{}': {}", path.string(), std::strerror(errno));
}

void writeAll(int descriptor, std::string_view bytes, const fs::path &name) {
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

static bool namesDescriptor(const fs::path &path) {
  return path.parent_path() == "/dev/fd" || path.parent_path() == "/proc/self/fd";
}

fs::path followLinks(fs::path path) {
  std::error_code ignored;
  for (int links = 0; !namesDescriptor(path) && fs::is_symlink(path, ignored); ++links) {
    if (links == maxLinks)
      throw badInput("cannot write '{}': {}", path.string(), std::strerror(ELOOP));
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

bool isStream(const fs::path &path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || namesDescriptor(followLinks(path));
}

FileDescriptor openStream(const fs::path &path) {
  FileDescriptor stream(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (stream.get() < 0)
    throw cannotOpen(path);
  return stream;
}

fs::path prepareDestination(const fs::path &path) {
  std::error_code ignored; // If the directory cannot be created, `open` reports it.
  if (fs::is_directory(path, ignored) || !path.has_filename())
    throw badInput("cannot write '{}': it is a directory", path.string());
  // `rename` checks only the directory's permissions, so it would replace a read-only file.
  if (::access(path.c_str(), W_OK) != 0 && errno == EACCES)
    throw cannotOpen(path);
  fs::path destination = followLinks(path);
  fs::create_directories(destination.parent_path(), ignored);
  return destination;
}

void inheritPermissions(const FileDescriptor &file, const fs::path &replaced) {
  struct stat old{};
  if (::stat(replaced.c_str(), &old) != 0)
    return;
  // If the group cannot be preserved, its permissions must not go to a different group.
  bool keepsGroup = ::fchown(file.get(), old.st_uid, old.st_gid) == 0 ||
                    ::fchown(file.get(), static_cast<uid_t>(-1), old.st_gid) == 0;
  ::fchmod(file.get(), old.st_mode & (keepsGroup ? 0777 : 0707));
}

AtomicFile::AtomicFile(fs::path target) : path(std::move(target)) {
  if (isStream(path)) {
    descriptor = openStream(path);
    return;
  }
  destination = prepareDestination(path);
  temporary = fmt::format("{}.{}.tmp", destination.string(), ::getpid());
  // An unnamed file disappears even if the process is killed. Linking it later requires /proc.
  if (::access("/proc/self/fd", X_OK) == 0)
    descriptor = FileDescriptor(
        ::open((destination.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666));
  isUnnamed = descriptor.get() >= 0;
  if (!isUnnamed)
    descriptor =
        FileDescriptor(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (descriptor.get() < 0)
    throw cannotOpen(path);
  inheritPermissions(descriptor, destination);
}

AtomicFile::~AtomicFile() {
  if (descriptor.get() >= 0 && !temporary.empty())
    ::unlink(temporary.c_str());
}

void AtomicFile::commit() {
  auto giveTemporaryName = [&] {
    ::unlink(temporary.c_str());
    return ::linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", descriptor.get()).c_str(), AT_FDCWD,
                    temporary.c_str(), AT_SYMLINK_FOLLOW);
  };
  if (!temporary.empty() &&
      (::fsync(descriptor.get()) != 0 || (isUnnamed && giveTemporaryName() != 0) ||
       ::rename(temporary.c_str(), destination.c_str()) != 0))
    throw failure("cannot write '{}': {}", path.string(), std::strerror(errno));
  descriptor = FileDescriptor();
}

void writeFile(const fs::path &path, std::string_view text) {
  AtomicFile file(path);
  file.write(text);
  file.commit();
}

} // namespace kiln
