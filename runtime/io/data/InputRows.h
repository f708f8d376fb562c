// Reads the rows of --input or of a request, and maps their columns to the fields of a task.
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

/// Renames the members of a request's row to the task's field names. Throws for a member that looks
/// like another text or like a setting, because the task would silently ignore it.
void renameToTaskFields(Json &row, InputKind kind);

class InputRows {
public:
  virtual ~InputRows() = default;

  /// Opens a table, plain text, or image or audio files. "-" is standard input. Prints which
  /// columns it uses.
  static std::unique_ptr<InputRows> open(const std::filesystem::path &path, InputKind kind,
                                         const DataOptions &options);

  /// Returns nullopt at the end of the input. Without `wait`, also if no complete row has arrived.
  virtual std::optional<InputRow> next(bool wait) = 0;

  /// For errors: the path, or "standard input".
  virtual std::string name() const = 0;
  virtual std::string placeOf(uint64_t line) const = 0;

  /// The fraction of the input that has been read, if it is known.
  virtual std::optional<double> fractionRead() const = 0;
};

} // namespace kiln
