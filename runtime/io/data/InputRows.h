// Gives what --input names, and the rows of a request, as the fields that a task reads.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/data/DataOptions.h"
#include "runtime/io/data/MediaDirectory.h"

#include <memory>

namespace kiln {

struct InputRow {
  uint64_t line = 0;
  /// An object with the task's fields and perhaps an `id`, or null.
  Json fields;
  /// Why the row is bad, or empty.
  std::string error;
};

/// Gives the members of a request's row the names of the task's fields. Throws for a member that
/// looks like a further text or like a setting, since the task would ignore it.
void nameFields(Json &row, InputKind kind);

class InputRows {
public:
  virtual ~InputRows() = default;

  /// A table, plain text, or files of media. "-" is standard input. Says which columns it takes.
  static std::unique_ptr<InputRows> open(const std::filesystem::path &path, InputKind kind,
                                         const DataOptions &options);

  /// Nothing at the end of the input or, unless `wait`, while no whole row has arrived.
  virtual std::optional<InputRow> next(bool wait) = 0;

  /// For errors: the path, or "standard input".
  virtual std::string name() const = 0;
  virtual std::string placeOf(uint64_t line) const = 0;

  /// The share of the input that the rows so far make up, if it is known.
  virtual std::optional<double> fractionRead() const = 0;
};

} // namespace kiln
