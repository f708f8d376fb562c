// Iterates over the rows of --input, and tracks which are finished and which are bad.
#pragma once

#include "runtime/base/Progress.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/io/data/PartialFile.h"

#include <functional>
#include <memory>

namespace kiln {

/// The information about an input row that is needed to write its output.
struct PendingRow {
  uint64_t line = 0;
  /// The row's `id` as JSON, or empty.
  std::string id;
  /// Why the line is bad, or empty.
  std::string error;
  std::optional<double> fractionRead;
  /// The hash of the row and of any file that it refers to. Zero unless the output can be resumed.
  uint64_t hash = 0;
};

/// Returns the row's `id` as JSON, or "".
std::string idOfRow(const nlohmann::json &row);

class RowTracker {
public:
  /// Receives a row and its location ("file:line") for warnings. Throws BadInput for a bad row.
  using Accept = std::function<void(const nlohmann::json &row, std::string_view where)>;

  RowTracker(const std::filesystem::path &input, InputKind kind, const DataOptions &options);

  InputRows &source() { return *reader; }

  /// Turns on row hashing, and skips the rows that `output` already covers. Throws if they differ
  /// from the rows that it was written for. `earlierError` returns a kept row's error, or "".
  void resume(const PartialFile &output, const std::function<std::string(uint64_t)> &earlierError);

  /// Starts reporting progress over the remaining rows.
  void showProgress();

  /// Passes the next row to `accept`. Returns nullopt when InputRows::next does.
  std::optional<PendingRow> next(bool wait, const Accept &accept);

  /// Marks a row as finished.
  void close(const PendingRow &pendingRow);
  uint64_t badCount() const { return badLines; }

  /// Throws if any row was bad, saying that the output has a `mark` for each.
  void finish(std::string_view mark);

private:
  uint64_t hashOf(const InputRow &row) const;
  void noteBad(const PendingRow &pendingRow);

  std::unique_ptr<InputRows> reader;
  std::optional<Modality> modality;
  bool hashesRows = false;
  std::optional<Progress> progress;
  double fractionSkipped = 0;
  uint64_t badLines = 0;
  PendingRow firstBad;
};

} // namespace kiln
