// A JSON tree whose every value knows its line, and checks on it whose errors give that line.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <span>
#include <vector>

namespace kiln {

struct LocatedJson {
  /// Empty for the root and for an element of an array.
  std::string key;
  /// Empty for an object or an array, whose contents are `children`.
  Json value;
  std::vector<LocatedJson> children;
  std::string_view file;
  /// The line of the key, if there is one.
  size_t line = 1;

  /// Refuses a key that an object repeats. `file` must outlive the tree.
  static LocatedJson parse(std::string_view text, std::string_view file);

  /// "file:line".
  std::string where() const;
  Error error(std::string_view reason) const;
  /// The error for a value that is not `expected`, such as "true or false".
  Error mismatch(std::string_view expected) const;

  /// The members of an object whose keys are all among `keys`.
  std::span<const LocatedJson> members(std::span<const std::string> keys) const;
  const std::string &text() const;
  bool boolean() const;
  int64_t integer(int64_t least, int64_t most) const;
  /// The index in `names` of the string that this holds.
  size_t choice(std::span<const std::string> names) const;
};

} // namespace kiln
