// A stream is written directly, and a regular file through a PartialFile.
#include "runtime/io/data/OutputWriters.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"

#include <cmath>
#include <cstring>
#include <fcntl.h>
#include <sys/stat.h>

namespace kiln {

static PartialFile::Kept keepWholeLines(std::string_view earlier, uint64_t maxRows) {
  PartialFile::Kept kept;
  for (; kept.rows < maxRows && earlier.find('\n', kept.bytes) != earlier.npos; ++kept.rows)
    kept.bytes = earlier.find('\n', kept.bytes) + 1;
  return kept;
}

LineWriter::LineWriter(const OutputRequest &request) : path(request.path) {
  bool isStandard = path.empty() || path == "-";
  if (!isStandard && !isStream(path)) {
    file.emplace(request, keepWholeLines);
    return;
  }
  if (request.resume)
    throw badInput("--resume continues a file; name it with --output");
  stream =
      isStandard ? FileDescriptor(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3)) : openStream(path);
  if (isStandard)
    path = "standard output";
}

void LineWriter::write(std::string line, uint64_t rowHash) {
  line += '\n';
  if (file)
    file->appendRow(line, rowHash);
  else
    writeAll(stream.get(), line, path);
}

void LineWriter::commit() {
  if (file)
    file->commit();
}

bool LineWriter::isRegularFile() const {
  struct stat status{};
  return file || (::fstat(stream.get(), &status) == 0 && S_ISREG(status.st_mode));
}

bool LineWriter::isTerminal() const { return !file && ::isatty(stream.get()); }

/// The .npy header has a fixed size, so it can declare zero rows at first and be overwritten at the
/// end.
static constexpr size_t npyHeaderBytes = 128;

/// Format 1.0: the magic, the version, the length of what follows, and a padded dictionary.
static std::string npyHeader(uint64_t rows, size_t width) {
  using namespace std::string_literals;
  std::string header = "\x93NUMPY\x01\x00"s;
  header += {static_cast<char>(npyHeaderBytes - header.size() - 2), 0};
  header +=
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, width);
  header.resize(npyHeaderBytes - 1, ' ');
  return header + '\n';
}

NpyWriter::NpyWriter(const OutputRequest &request, size_t width)
    : path(request.path), width(width) {
  if (isStream(path)) {
    if (request.resume)
      throw badInput("--resume continues a file, and '{}' is a pipe or a device", path.string());
    stream = openStream(path);
    spool.reset(std::tmpfile());
    if (!spool)
      throw failure("cannot create a temporary file: {}", std::strerror(errno));
    return;
  }
  file.emplace(request, [&](std::string_view earlier, uint64_t maxRows) -> PartialFile::Kept {
    size_t rowBytes = width * sizeof(float);
    count =
        std::min(maxRows, (std::max(earlier.size(), npyHeaderBytes) - npyHeaderBytes) / rowBytes);
    return {count, count == 0 ? 0 : npyHeaderBytes + count * rowBytes};
  });
  if (count == 0)
    file->append(npyHeader(0, width));
  else
    kept = FileDescriptor(::open(file->partialPath().c_str(), O_RDONLY | O_CLOEXEC));
}

bool NpyWriter::isKeptRowMissing(uint64_t index) const {
  float first = 0;
  return ::pread(kept.get(), &first, sizeof first, npyHeaderBytes + index * width * sizeof first) >
             0 &&
         std::isnan(first);
}

void NpyWriter::write(std::span<const float> row, uint64_t rowHash) {
  std::string_view bytes(reinterpret_cast<const char *>(row.data()), row.size_bytes());
  if (file)
    file->appendRow(bytes, rowHash);
  else
    writeAll(::fileno(spool.get()), bytes, "a temporary file");
  ++count;
}

void NpyWriter::commit() {
  if (file)
    return file->commit(npyHeader(count, width));
  MappedFile rows(fmt::format("/proc/self/fd/{}", ::fileno(spool.get())), "temporary file");
  writeAll(stream.get(), npyHeader(count, width), path);
  writeAll(stream.get(), rows.text(), path);
}

} // namespace kiln
