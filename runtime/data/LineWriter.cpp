// Tells a stream from a file that can grow under another name.
#include "runtime/data/LineWriter.h"

#include "runtime/base/Error.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace kiln {

/// Renaming onto these would replace them. /dev/stdout may lead to a regular file.
static bool isStream(const std::filesystem::path &path) {
  std::error_code ignored;
  return std::filesystem::is_other(path, ignored) || path == "/dev/stdout" ||
         path == "/dev/stderr" || path.parent_path() == "/dev/fd";
}

LineWriter::LineWriter(const std::filesystem::path &target, bool resume) : path(target) {
  bool standard = path.empty() || path == "-";
  if (!standard && !isStream(path)) {
    file.emplace(path, resume, [](std::string_view earlier) { return earlier.rfind('\n') + 1; });
    return;
  }
  if (resume)
    throw badInput("--resume continues a file; name it with --output");
  if (standard)
    path = "standard output";
  stream = standard ? ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)
                    : ::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  if (stream < 0)
    throw badInput("cannot write '{}': {}", path.string(), std::strerror(errno));
}

LineWriter::~LineWriter() {
  if (!file)
    ::close(stream);
}

void LineWriter::write(std::string line) {
  line += '\n';
  if (file)
    file->append(line);
  else
    writeAll(stream, line, path);
}

void LineWriter::commit() {
  if (file)
    file->commit();
}

bool LineWriter::isRegularFile() const {
  struct stat status{};
  return file || (::fstat(stream, &status) == 0 && S_ISREG(status.st_mode));
}

bool LineWriter::isTerminal() const { return !file && ::isatty(stream); }

} // namespace kiln
