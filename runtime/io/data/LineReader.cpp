// Reads blocks, decodes them with iconv, and splits the text into lines.
#include "runtime/io/data/LineReader.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/DataSource.h"

#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace kiln {

LineReader::LineReader(const std::filesystem::path &path, std::string encoding, size_t limit)
    : source(path == "-" ? "standard input" : path.string()), encoding(std::move(encoding)),
      limit(limit), descriptor(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                           : ::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  struct stat status{};
  if (descriptor.get() < 0 || ::fstat(descriptor.get(), &status) != 0)
    throw badInput("cannot open '{}': {}", source, std::strerror(errno));
  if (S_ISDIR(status.st_mode))
    throw badInput("cannot read '{}': it is a directory; give a file", source);
  if (S_ISREG(status.st_mode))
    fileBytes = status.st_size;
}

void LineReader::chooseEncoding() {
  using namespace std::string_view_literals;
  for (auto [start, format] : {std::pair{"\x1F\x8B"sv, "compressed with gzip; unpack it"},
                               {"PK\3\4"sv, "a zip archive or a spreadsheet; save it as CSV"},
                               {"\xD0\xCF\x11\xE0"sv, "a spreadsheet; save it as CSV"},
                               {"PAR1\x15"sv, "Parquet, which needs a file's name, not a pipe"}})
    if (undecoded.starts_with(start))
      throw badInput("'{}' is {}", source, format);
  for (auto [mark, name] : {std::pair{"\xEF\xBB\xBF"sv, ""},
                            {"\xFF\xFE\0\0"sv, "UTF-32LE"},
                            {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                            {"\xFF\xFE"sv, "UTF-16LE"},
                            {"\xFE\xFF"sv, "UTF-16BE"}})
    if (!started && undecoded.starts_with(mark)) {
      undecoded.erase(0, mark.size());
      encoding = name;
      started = true;
    }
  started = true;
  if (encoding.empty() && undecoded.substr(0, 2).find('\0') != std::string::npos)
    throw badInput("'{}' is not UTF-8 text; name its encoding, such as --encoding UTF-16LE",
                   source);
  if (encoding.empty())
    return;
  // Reject suffixes such as //IGNORE, which make iconv drop what it cannot decode.
  bool isName = std::isalnum(encoding.front()) && encoding.find('/') == std::string::npos;
  iconv_t opened = isName ? ::iconv_open("UTF-8", encoding.c_str()) : nullptr;
  if (!opened || reinterpret_cast<intptr_t>(opened) == -1)
    throw badInput("--encoding '{:.80}' is unknown; `iconv -l` lists the names", encoding);
  converter = {opened, ::iconv_close};
}

std::string LineReader::decode() {
  if (!converter)
    return std::exchange(undecoded, {});
  std::string text(4 * undecoded.size() + 16, '\0');
  char *in = undecoded.data(), *out = text.data();
  size_t inLeft = undecoded.size(), outLeft = text.size() - 1;
  while (::iconv(converter.get(), &in, &inLeft, &out, &outLeft) == static_cast<size_t>(-1) &&
         (errno == EILSEQ || (errno == EINVAL && ended)) && outLeft > 0) {
    size_t unit = encoding.find("16") != encoding.npos ? 2 : encoding.starts_with("UTF-32") ? 4 : 1;
    in += std::min(unit, inLeft);
    inLeft -= std::min(unit, inLeft);
    *out++ = '\xFF'; // This byte never occurs in UTF-8.
    --outLeft;
  }
  undecoded.erase(0, undecoded.size() - inLeft);
  text.resize(out - text.data());
  return text;
}

bool LineReader::readBlock(bool wait) {
  std::array<char, 1 << 16> block;
  ssize_t count = -1;
  while (count < 0) {
    pollfd request{descriptor.get(), POLLIN, 0};
    int ready = ::poll(&request, 1, wait ? -1 : 0);
    if (ready == 0)
      return false;
    if (ready > 0)
      count = ::read(descriptor.get(), block.data(), block.size());
    if (count < 0 && errno != EINTR && errno != EAGAIN)
      throw badInput("cannot read '{}': {}", source, std::strerror(errno));
  }
  undecoded.append(block.data(), count);
  bytesRead += count;
  ended = count == 0;
  // A byte-order mark has up to four bytes, and no line feed.
  if (!started && undecoded.size() < 4 && !undecoded.ends_with('\n') && !ended)
    return true;
  if (!started)
    chooseEncoding();

  buffer.erase(0, lineStart);
  searched -= std::exchange(lineStart, 0);
  std::string text = decode();
  bytesDecoded += text.size();
  if (!afterReturn && text.find('\r') == std::string::npos)
    buffer += text;
  else
    for (char letter : text)
      if (!std::exchange(afterReturn, letter == '\r') || letter != '\n')
        buffer += letter == '\r' ? '\n' : letter;
  if (ended && (overflowed || !buffer.empty()) && !buffer.ends_with('\n'))
    buffer += '\n';
  return true;
}

std::optional<Line> LineReader::nextLine(bool wait) {
  size_t end = 0;
  while ((end = buffer.find('\n', searched)) == std::string::npos) {
    searched = buffer.size();
    if (searched - lineStart > limit) {
      overflowed = true;
      lineStart = searched;
    }
    if (ended || !readBlock(wait))
      return std::nullopt;
  }
  std::string_view text(buffer.data() + lineStart, end - lineStart);
  lineStart = searched = end + 1;
  if (std::exchange(overflowed, false) || text.size() > limit)
    return Line{++lineNumber, "", true};
  return Line{++lineNumber, std::string(text)};
}

std::optional<Line> LineReader::next(bool wait) {
  std::optional<Line> line;
  do
    line = nextLine(wait);
  while (line && !line->tooLong && isBlank(line->text));
  return line;
}

std::string_view LineReader::peekLine() {
  // Both offsets are relative to `lineStart`, because reading a block moves it.
  for (size_t start = 0, scanned = 0;; readBlock(/*wait=*/true)) {
    std::string_view unread = std::string_view(buffer).substr(lineStart);
    start = std::min(unread.find_first_not_of(" \t\n", start), unread.size());
    size_t end = unread.find('\n', std::max(start, std::exchange(scanned, unread.size())));
    if (end != std::string_view::npos || ended || unread.size() > limit)
      return unread.substr(start, end - start);
  }
}

void LineReader::requireFitsInMemory() const {
  if (fileBytes.value_or(bytesRead) > maxDataFileBytes)
    throw badInput("the data file '{}' is larger than the limit of {} GiB", source,
                   maxDataFileBytes >> 30);
}

std::string_view LineReader::peekAll() {
  requireFitsInMemory();
  buffer.reserve(fileBytes.value_or(0) + 1);
  for (; !ended; requireFitsInMemory())
    readBlock(/*wait=*/true);
  return std::string_view(buffer).substr(lineStart);
}

std::optional<double> LineReader::fractionRead() const {
  if (fileBytes.value_or(0) == 0 || bytesDecoded == 0)
    return std::nullopt;
  double waiting = static_cast<double>(buffer.size() - lineStart) / bytesDecoded;
  return (1 - waiting) * bytesRead / *fileBytes;
}

} // namespace kiln
