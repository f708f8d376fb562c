// The part of a file that a data set is made of, and the text of that file.
#pragma once

#include "runtime/data/LineReader.h"

#include <functional>
#include <vector>

namespace kiln {

constexpr uint64_t maxDataFileBytes = uint64_t(2) << 30;

struct DataSource {
  std::filesystem::path file;
  /// The rows between these percentages of the file's, each rounded as `datasets` does.
  uint32_t fromPercent = 0, toPercent = 100;
  /// The greatest number of examples.
  std::optional<uint64_t> limit;

  bool isWholeFile() const { return fromPercent == 0 && toPercent == 100; }

  /// For errors: "'a.txt'", or "the first 5% of 'a.txt'".
  std::string describe() const;

  /// Drops the rows of the file that lie outside the part.
  template <typename Row>
  void select(std::vector<Row> &rows) const {
    size_t first = rowAt(fromPercent, rows.size()), last = rowAt(toPercent, rows.size());
    rows.erase(rows.begin() + last, rows.end());
    rows.erase(rows.begin(), rows.begin() + first);
  }

  /// Also applies the limit, and throws if no example is left.
  template <typename Row>
  void selectExamples(std::vector<Row> &rows) const {
    select(rows);
    if (limit && *limit < rows.size())
      rows.erase(rows.begin() + *limit, rows.end());
    requireExamples(rows.size());
  }

  /// Whether the rows after the first `count` cannot be selected.
  bool isFilledBy(size_t count) const { return isWholeFile() && limit && count >= *limit; }

private:
  void requireExamples(size_t count) const;
  static size_t rowAt(uint32_t percent, size_t rows);
};

/// The whole file, as TextDecoder gives it.
std::string readDataFile(const std::filesystem::path &path);

/// Calls `visit` on each line, blank ones too, for as long as it returns true.
void forEachLine(std::string_view text, const std::function<bool(Line)> &visit);

bool isBlank(std::string_view text);

/// Whether the file is named *.json, *.jsonl or *.ndjson.
bool isJsonName(const std::filesystem::path &path);

/// Several lines, of which the first or the last is an object by itself.
bool isJsonLines(std::string_view text);

} // namespace kiln
