// Iterates over the rows of --input, and tracks which are finished and which are bad.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/base/Progress.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/io/data/OutputWriters.h"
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

  /// Returns the next row with its fields, or nullopt when InputRows::next does.
  std::optional<std::pair<PendingRow, nlohmann::json>> read(bool wait);
  /// Reads the next row, and passes it to `accept`.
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

// Writes one line of JSON output for each line of input, whether the input is valid or not.

/// `{"id": <id>, <fields>}`, where `id` is JSON, or empty for none.
std::string replyLine(std::string_view id, std::string_view fields);

/// The output line for a bad input line.
std::string errorLine(std::string_view id, uint64_t line, std::string_view error);

class ReplyWriter {
public:
  /// With `resume`, skips the input rows that the partial output already covers. `rows` must
  /// outlive this object.
  ReplyWriter(RowTracker &rows, const OutputRequest &output);

  /// Writes `fields`, which are the members of a JSON object, or else the row's error. Call it once
  /// for each pending row, in order.
  void reply(const PendingRow &pendingRow, std::string_view fields);

  /// Completes the output, and then throws if any line was bad.
  void finish();

private:
  RowTracker &rows;
  LineWriter writer;
};

} // namespace kiln
