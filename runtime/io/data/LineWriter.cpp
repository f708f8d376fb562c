// A stream is written directly, and a regular file through a PartialFile.
#include "runtime/io/data/LineWriter.h"

#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"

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

} // namespace kiln
