// Opens, continues and renames the growing output.
#include "runtime/data/PartialFile.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace kiln {

std::filesystem::path partialPathOf(const std::filesystem::path &path) {
  return path.string() + ".partial";
}

static Error cannotWrite(const std::filesystem::path &name) {
  return failure("cannot write '{}': {}", name.string(), std::strerror(errno));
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
      throw cannotWrite(name);
    }
  }
}

PartialFile::PartialFile(const std::filesystem::path &target, bool resume, const Keep &keep)
    : path(target), partial(partialPathOf(target)) {
  std::error_code ignored; // A folder that cannot be made shows in the error of `open`.
  if (std::filesystem::is_directory(path, ignored) || !path.has_filename())
    throw badInput("cannot write '{}': it is a folder", path.string());
  if (std::filesystem::is_other(path, ignored))
    throw badInput("cannot write '{}': it is not a regular file", path.string());
  std::filesystem::create_directories(path.parent_path(), ignored);
  descriptor = ::open(partial.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor < 0)
    throw badInput("cannot write '{}': {}", path.string(), std::strerror(errno));
  try {
    cutToSize(resume, keep);
  } catch (...) {
    ::close(descriptor);
    throw;
  }
}

void PartialFile::cutToSize(bool resume, const Keep &keep) {
  if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw badInput("another process is writing '{}'; wait for it, or choose another --output",
                   partial.string());
  MappedFile earlier(partial, "partial output");
  std::string_view bytes(reinterpret_cast<const char *>(earlier.bytes().data()),
                         earlier.bytes().size());
  if (!resume && !bytes.empty())
    warn(fmt::format("starting '{}' afresh; --resume would have continued it", partial.string()));
  if (::ftruncate(descriptor, resume ? keep(bytes) : 0) != 0 ||
      ::lseek(descriptor, 0, SEEK_END) < 0)
    throw cannotWrite(partial);
}

PartialFile::~PartialFile() {
  if (!partial.empty() && ::lseek(descriptor, 0, SEEK_END) == 0)
    ::unlink(partial.c_str());
  ::close(descriptor);
}

void PartialFile::commit(std::string_view start) {
  if (::pwrite(descriptor, start.data(), start.size(), 0) != std::ssize(start) ||
      ::fsync(descriptor) != 0 || ::rename(partial.c_str(), path.c_str()) != 0)
    throw cannotWrite(path);
  partial.clear();
}

} // namespace kiln
