// Pairs each line of input with one line of output, whether the input is good or bad.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/io/data/LineWriter.h"
#include "runtime/io/data/RowTracker.h"

namespace kiln {

/// `{"id": <id>, <fields>}`, where `id` is JSON, or empty for none.
std::string replyLine(std::string_view id, std::string_view fields);

/// What stands in the place of a bad line.
std::string errorLine(std::string_view id, uint64_t line, std::string_view error);

class LineExchange {
public:
  /// With `resume`, skips the input that the partial output already answers. `rows` must outlive
  /// this.
  LineExchange(RowTracker &rows, const OutputRequest &output);

  /// Writes `fields`, which are the members of a JSON object, or the pendingRow's error. Call it
  /// once for each pendingRow, in order.
  void reply(const PendingRow &pendingRow, std::string_view fields);

  /// Completes the output, and then throws if any line was bad.
  void finish();

private:
  RowTracker &rows;
  LineWriter writer;
};

} // namespace kiln
