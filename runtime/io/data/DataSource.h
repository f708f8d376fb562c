// The files of a data set, how to read them, and the part of their rows that a run takes.
#pragma once

#include "runtime/base/SplitMix.h"
#include "runtime/io/data/DataOptions.h"

#include <filesystem>
#include <map>

namespace kiln {

/// For a file or a data set that is held in memory.
constexpr uint64_t maxDataFileBytes = uint64_t(2) << 30;

/// For each column of the type ClassLabel, the names of its classes.
using ClassNames = std::map<std::string, std::vector<std::string>>;

struct DataSource {
  /// A file or a directory. With `shards`, it only names them in messages.
  std::filesystem::path file;
  DataOptions options;
  /// The Parquet or Arrow files of a split, and the classes that its data set's card declares.
  std::vector<std::filesystem::path> shards;
  ClassNames classNames;

  /// The rows between these percentages of the file's, each rounded as `datasets` does.
  uint32_t fromPercent = 0, toPercent = 100;
  /// The percentages count in a fixed shuffle of the rows, since a file may be sorted by its label.
  bool isShuffled = false;
  /// The greatest number of examples.
  std::optional<uint64_t> limit;

  bool isWholeFile() const { return fromPercent == 0 && toPercent == 100; }

  /// For errors: "'a.txt'", or "the first 5% of 'a.txt'".
  std::string describe() const;

  /// Drops the rows of the file that lie outside the part.
  template <typename Row>
  void select(std::vector<Row> &rows) const {
    // The seed is fixed, so that no later evaluation meets a row that was trained on.
    for (size_t i = 1; isShuffled && i < rows.size(); ++i)
      std::swap(rows[i], rows[splitMix(/*key=*/0, i) % (i + 1)]);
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

/// The examples of a source, and the classes that its features declare for their labels, if any.
template <typename Example>
struct LabelledData {
  std::vector<Example> examples;
  std::vector<std::string> classNames;
};

} // namespace kiln
