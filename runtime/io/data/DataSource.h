// Describes a dataset's files, how to read them, and which of their rows a run uses.
#pragma once

#include "runtime/base/SplitMix.h"
#include "runtime/io/data/DataOptions.h"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string_view>

namespace kiln {

/// The size limit for a file or dataset that is loaded into memory.
constexpr uint64_t maxDataFileBytes = uint64_t(2) << 30;

/// For each column of the type ClassLabel, the names of its classes.
using ClassNames = std::map<std::string, std::vector<std::string>>;

struct DataSource {
  /// A file or a directory. If `shards` is set, this is only a name for messages.
  std::filesystem::path file;
  DataOptions options;
  /// The Parquet or Arrow files of a split, and the class names that the dataset card declares.
  std::vector<std::filesystem::path> shards;
  ClassNames classNames;

  /// Selects the rows between these percentages, rounded like the split slices of `datasets`.
  uint32_t fromPercent = 0, toPercent = 100;
  /// Applies the percentages to a fixed shuffle of the rows, because a file may be sorted by label.
  bool isShuffled = false;
  /// The maximum number of examples.
  std::optional<uint64_t> limit;

  bool isWholeFile() const { return fromPercent == 0 && toPercent == 100; }

  /// For errors: "'a.txt'", or "the first 5% of 'a.txt'".
  std::string describe() const;

  /// Drops the rows outside the selected slice.
  template <typename Row>
  void select(std::vector<Row> &rows) const {
    // The seed is fixed, so that a later evaluation never sees a row that was trained on.
    for (size_t i = 1; isShuffled && i < rows.size(); ++i)
      std::swap(rows[i], rows[splitMix(/*key=*/0, i) % (i + 1)]);
    size_t first = rowAt(fromPercent, rows.size()), last = rowAt(toPercent, rows.size());
    rows.erase(rows.begin() + last, rows.end());
    rows.erase(rows.begin(), rows.begin() + first);
  }

  /// Like `select`, but also applies the limit, and throws if no example is left.
  template <typename Row>
  void selectExamples(std::vector<Row> &rows) const {
    size_t total = rows.size();
    select(rows);
    if (limit && *limit < rows.size())
      rows.erase(rows.begin() + *limit, rows.end());
    requireExamples(rows.size(), total);
  }

  /// Whether `count` examples reach the limit, so that later rows need not be read.
  bool reachesLimit(size_t count) const { return isWholeFile() && limit && count >= *limit; }

private:
  void requireExamples(size_t count, size_t total) const;
  static size_t rowAt(uint32_t percent, size_t rows);
};

/// The examples of a source, and the classes that its features declare for their labels, if any.
template <typename Example>
struct LabelledData {
  std::vector<Example> examples;
  std::vector<std::string> classNames;
};

/// Handles a dataset's bad examples: either the first one stops the run, or all are skipped.
class BadExamples {
public:
  explicit BadExamples(bool skip) : skip(skip) {}

  /// Throws, or with --skip_bad_examples counts the example and warns about the first few.
  void report(std::string_view where, std::string_view reason);

  /// Runs `check`. If it throws, reports the error and returns false.
  bool passes(std::string_view where, const std::function<void()> &check);

  uint64_t count() const { return skipped; }

private:
  bool skip;
  uint64_t skipped = 0;
};

} // namespace kiln
