// Cuts decoded blocks into lines.
#include "runtime/data/LineReader.h"

#include "runtime/base/Error.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

namespace kiln {

LineReader::LineReader(const std::filesystem::path &path, size_t limit)
    : source(path == "-" ? "standard input" : path.string()), limit(limit), decoder(source) {
  std::error_code ignored;
  if (path != "-" && std::filesystem::is_directory(path, ignored))
    throw badInput("cannot read '{}': it is a folder; give a file", source);
  descriptor = path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                           : ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0)
    throw badInput("cannot open input '{}': {}", source, std::strerror(errno));
  if (struct stat status{}; ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode))
    fileBytes = status.st_size;
}

LineReader::~LineReader() { ::close(descriptor); }

bool LineReader::readBlock(bool wait) {
  std::array<char, 1 << 16> block;
  ssize_t count = -1;
  while (count < 0) {
    pollfd request{descriptor, POLLIN, 0};
    int ready = ::poll(&request, 1, wait ? -1 : 0);
    if (ready == 0)
      return false;
    if (ready > 0)
      count = ::read(descriptor, block.data(), block.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN)
      throw badInput("cannot read '{}': {}", source, std::strerror(errno));
  }
  buffer.erase(0, lineStart);
  searched -= std::exchange(lineStart, 0);
  size_t before = buffer.size();
  decoder.decode({block.data(), static_cast<size_t>(count)}, buffer);
  bytesRead += count;
  bytesDecoded += buffer.size() - before;
  ended = count == 0;
  if (ended)
    buffer += '\n';
  return true;
}

std::optional<Line> LineReader::next(bool wait) {
  while (true) {
    size_t end = buffer.find('\n', searched);
    if (end == std::string::npos) {
      searched = buffer.size();
      if (searched - lineStart > limit) {
        overflowed = true;
        lineStart = searched;
      }
      if (ended || !readBlock(wait))
        return std::nullopt;
      continue;
    }
    std::string_view text(buffer.data() + lineStart, end - lineStart);
    lineStart = searched = end + 1;
    ++lineNumber;
    if (std::exchange(overflowed, false) || text.size() > limit)
      return Line{lineNumber, "", true};
    if (text.find_first_not_of(" \t") != std::string_view::npos)
      return Line{lineNumber, std::string(text)};
  }
}

std::optional<double> LineReader::fractionRead() const {
  if (fileBytes == 0 || bytesDecoded == 0)
    return std::nullopt;
  double waiting = static_cast<double>(buffer.size() - lineStart) / bytesDecoded;
  return (1 - waiting) * bytesRead / fileBytes;
}

bool LineReader::reads(const std::filesystem::path &path) const {
  struct stat own{}, other{};
  return ::fstat(descriptor, &own) == 0 && ::stat(path.c_str(), &other) == 0 &&
         S_ISREG(own.st_mode) && own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

} // namespace kiln
