// Pairs each line of input with one line of output, whether the input is good or bad.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/base/Progress.h"
#include "runtime/data/InputShape.h"
#include "runtime/data/LineWriter.h"

#include <nlohmann/json_fwd.hpp>

#include <memory>

namespace kiln {

class RowSource;

/// What the reply to a line needs to know of it.
struct Ticket {
  uint64_t line = 0;
  /// The row's `id` as JSON, or empty.
  std::string id;
  /// Why the line is bad, or empty.
  std::string error;
  std::optional<double> fractionRead;
};

/// `{"id": <id>, <fields>}`, where `id` is JSON, or empty for none.
std::string replyLine(std::string_view id, std::string_view fields);

class LineExchange {
public:
  /// Takes a row and, for warnings, its place ("file:line"). It throws a BadInput for a bad row.
  using Accept = std::function<void(const nlohmann::json &row, std::string_view where)>;

  /// With `resume`, skips the input that the partial output already answers.
  LineExchange(const std::filesystem::path &input, const std::filesystem::path &output, bool resume,
               const InputShape &shape = {});
  ~LineExchange();

  /// Gives the next row to `accept`. Nothing when RowSource::next gives nothing.
  std::optional<Ticket> next(bool wait, const Accept &accept);

  /// Writes `fields`, which are the members of a JSON object, or the ticket's error. Call it once
  /// for each ticket, in order.
  void reply(const Ticket &ticket, std::string_view fields);

  /// Completes the output, and then throws if any line was bad.
  void finish();

private:
  void skipAnswered(const std::filesystem::path &partial);
  void noteBadLine(const Ticket &ticket);

  std::unique_ptr<RowSource> reader;
  LineWriter writer;
  std::optional<Progress> progress;
  double fractionSkipped = 0;
  uint64_t badLines = 0;
  Ticket firstBad;
};

} // namespace kiln
