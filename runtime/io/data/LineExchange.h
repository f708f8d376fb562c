// Writes one line of JSON output for each line of input, whether the input is valid or not.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/io/data/LineWriter.h"
#include "runtime/io/data/RowTracker.h"

namespace kiln {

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
