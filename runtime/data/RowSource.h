// Gives what --input names as rows of JSON: JSON Lines, plain text, a table, or files of media.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/data/InputShape.h"

#include <filesystem>
#include <memory>

namespace kiln {

struct InputRow {
  uint64_t line = 0;
  /// An object with the fields that a line of JSON Lines would have, or null.
  Json fields;
  /// Why the row is bad, or empty.
  std::string error;
};

class RowSource {
public:
  virtual ~RowSource() = default;

  /// "-" is standard input.
  static std::unique_ptr<RowSource> open(const std::filesystem::path &path,
                                         const InputShape &shape);

  /// Nothing at the end of the input or, unless `wait`, while no whole row has arrived.
  virtual std::optional<InputRow> next(bool wait) = 0;

  /// For errors: the path, or "standard input".
  virtual std::string name() const = 0;

  /// The share of the input that the rows so far make up, if it is known.
  virtual std::optional<double> fractionRead() const = 0;

  /// Whether `path` names the regular file that is being read.
  virtual bool reads(const std::filesystem::path &path) const = 0;
};

} // namespace kiln
