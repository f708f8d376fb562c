// Hands out the rows of --input, and keeps count of those that are answered and those that are bad.
#pragma once

#include "runtime/base/Progress.h"
#include "runtime/data/InputShape.h"

#include <nlohmann/json_fwd.hpp>

#include <functional>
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

/// As JSON, or empty.
std::string idOfRow(const nlohmann::json &row);

class Tickets {
public:
  /// Takes a row and, for warnings, its place ("file:line"). It throws a BadInput for a bad row.
  using Accept = std::function<void(const nlohmann::json &row, std::string_view where)>;

  /// Throws if writing `output` would destroy the input.
  Tickets(const std::filesystem::path &input, const InputShape &shape,
          const std::filesystem::path &output);
  ~Tickets();

  RowSource &source() { return *reader; }

  /// Reports the progress through the rows that are still unread.
  void showProgress();

  /// Gives the next row to `accept`. Nothing when RowSource::next gives nothing.
  std::optional<Ticket> next(bool wait, const Accept &accept);

  /// Counts a row as answered.
  void close(const Ticket &ticket);
  /// Counts a bad row that an earlier run answered.
  void noteBad(const Ticket &ticket);
  uint64_t badCount() const { return badLines; }

  /// Throws if any row was bad, saying that the output has a `mark` for each.
  void finish(std::string_view mark);

private:
  std::unique_ptr<RowSource> reader;
  std::optional<Progress> progress;
  double fractionSkipped = 0;
  uint64_t badLines = 0;
  Ticket firstBad;
};

} // namespace kiln
