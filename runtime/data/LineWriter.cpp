// Opens, continues and renames the growing output.
#include "runtime/data/LineWriter.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace kiln {

std::filesystem::path partialPathOf(const std::filesystem::path &path) {
  return path.string() + ".partial";
}

/// Renaming onto these would replace them. /dev/stdout may lead to a regular file.
static bool isStream(const std::filesystem::path &path) {
  std::error_code ignored;
  return std::filesystem::is_other(path, ignored) || path == "/dev/stdout" ||
         path == "/dev/stderr" || path.parent_path() == "/dev/fd";
}

LineWriter::LineWriter(const std::filesystem::path &target, bool resume) : path(target) {
  bool standard = path.empty() || path == "-";
  if (resume && (standard || isStream(path)))
    throw badInput("--resume continues a file; name it with --output");
  if (standard) {
    path = "standard output";
    descriptor = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
  } else if (isStream(path)) {
    descriptor = ::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  } else {
    std::error_code ignored; // A folder that cannot be made shows in the error of `open`.
    if (std::filesystem::is_directory(path, ignored) || !path.has_filename())
      throw badInput("cannot write '{}': it is a folder", path.string());
    std::filesystem::create_directories(path.parent_path(), ignored);
    partial = partialPathOf(path);
    descriptor = ::open(partial.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  }
  if (descriptor < 0)
    throw badInput("cannot write '{}': {}", path.string(), std::strerror(errno));
  try {
    if (!partial.empty())
      preparePartial(resume);
  } catch (...) {
    ::close(descriptor);
    throw;
  }
}

void LineWriter::preparePartial(bool resume) {
  if (::flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    throw badInput("another process is writing '{}'; wait for it, or choose another --output",
                   partial.string());
  MappedFile earlier(partial, "partial output");
  std::string_view text(reinterpret_cast<const char *>(earlier.bytes().data()),
                        earlier.bytes().size());
  if (!resume && !text.empty())
    warn(fmt::format("starting '{}' afresh; --resume would have continued it", partial.string()));
  if (::ftruncate(descriptor, resume ? text.rfind('\n') + 1 : 0) != 0)
    throw failure("cannot write '{}': {}", partial.string(), std::strerror(errno));
}

LineWriter::~LineWriter() {
  if (!partial.empty() && ::lseek(descriptor, 0, SEEK_END) == 0)
    ::unlink(partial.c_str());
  ::close(descriptor);
}

void LineWriter::write(std::string line) {
  line += '\n';
  for (std::string_view rest = line; !rest.empty();) {
    ssize_t count = ::write(descriptor, rest.data(), rest.size());
    if (count >= 0) {
      rest.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd request{descriptor, POLLOUT, 0};
      ::poll(&request, 1, -1);
    } else if (errno != EINTR) {
      throw failure("cannot write '{}': {}", path.string(), std::strerror(errno));
    }
  }
}

void LineWriter::commit() {
  if (!partial.empty() &&
      (::fsync(descriptor) != 0 || ::rename(partial.c_str(), path.c_str()) != 0))
    throw failure("cannot write '{}': {}", path.string(), std::strerror(errno));
  partial.clear();
}

bool LineWriter::isRegularFile() const {
  struct stat status{};
  return ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

bool LineWriter::isTerminal() const { return ::isatty(descriptor); }

} // namespace kiln
