// Hands out the rows of --input, and keeps count of those that are answered and those that are bad.
#pragma once

#include "runtime/base/Progress.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/io/data/PartialFile.h"

#include <functional>
#include <memory>

namespace kiln {

/// What the reply to a line needs to know of it.
struct PendingRow {
  uint64_t line = 0;
  /// The row's `id` as JSON, or empty.
  std::string id;
  /// Why the line is bad, or empty.
  std::string error;
  std::optional<double> fractionRead;
  /// Of the row and of the file that it names. Zero unless the output can be resumed.
  uint64_t hash = 0;
};

/// As JSON, or empty.
std::string idOfRow(const nlohmann::json &row);

class RowTracker {
public:
  /// Takes a row and, for warnings, its place ("file:line"). It throws a BadInput for a bad row.
  using Accept = std::function<void(const nlohmann::json &row, std::string_view where)>;

  RowTracker(const std::filesystem::path &input, InputKind kind, const DataOptions &options);

  InputRows &source() { return *reader; }

  /// Gives later tracker their hashes, and skips the rows that `output` answers already. Throws
  /// unless they are the rows that it was written for. `earlierError` gives a kept row's, or "".
  void resume(const PartialFile &output, const std::function<std::string(uint64_t)> &earlierError);

  /// Reports the progress through the rows that are still unread.
  void showProgress();

  /// Gives the next row to `accept`. Nothing when InputRows::next gives nothing.
  std::optional<PendingRow> next(bool wait, const Accept &accept);

  /// Counts a row as answered.
  void close(const PendingRow &pendingRow);
  uint64_t badCount() const { return badLines; }

  /// Throws if any row was bad, saying that the output has a `mark` for each.
  void finish(std::string_view mark);

private:
  uint64_t hashOf(const InputRow &row) const;
  void noteBad(const PendingRow &pendingRow);

  std::unique_ptr<InputRows> reader;
  std::optional<Medium> medium;
  bool hashesRows = false;
  std::optional<Progress> progress;
  double fractionSkipped = 0;
  uint64_t badLines = 0;
  PendingRow firstBad;
};

} // namespace kiln
