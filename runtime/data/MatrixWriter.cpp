// The header has one size for any shape, so it says "no rows" while the file grows and is
// overwritten at the end.
#include "runtime/data/MatrixWriter.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"

namespace kiln {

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

MatrixWriter::MatrixWriter(const std::filesystem::path &path, size_t width, bool resume)
    : width(width), file(path, resume, [&](auto earlier) { return keepWholeRows(earlier, path); }) {
  if (count == 0)
    file.append(npyHeader(0, width));
}

size_t MatrixWriter::keepWholeRows(std::string_view earlier, const std::filesystem::path &path) {
  if (earlier.size() < npyHeaderBytes)
    return 0;
  size_t rowBytes = width * sizeof(float);
  count = (earlier.size() - npyHeaderBytes) / rowBytes;
  if (!earlier.starts_with(npyHeader(0, width)) && !earlier.starts_with(npyHeader(count, width)))
    throw badInput("'{}' is no matrix of {} columns that Kiln began; give the artifact of the "
                   "earlier run, or start afresh without --resume",
                   partialPathOf(path).string(), width);
  return count == 0 ? 0 : npyHeaderBytes + count * rowBytes;
}

void MatrixWriter::forEachKeptRow(const std::function<void(std::span<const float>)> &visit) const {
  MappedFile earlier(partialPath(), "partial output");
  const auto *values = reinterpret_cast<const float *>(earlier.bytes().data() + npyHeaderBytes);
  for (uint64_t row = 0; row < count; ++row) {
    visit({values + row * width, width});
    constexpr uint64_t rowsInMemory = 4096;
    if (row % rowsInMemory == 0)
      earlier.release(earlier.bytes());
  }
}

void MatrixWriter::write(std::span<const float> row) {
  file.append({reinterpret_cast<const char *>(row.data()), row.size_bytes()});
  ++count;
}

void MatrixWriter::commit() { file.commit(npyHeader(count, width)); }

} // namespace kiln
