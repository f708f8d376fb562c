// A key table says, for each key of a model's config file, whether Kiln implements it ("followed"),
// can ignore it ("harmless") or rejects it ("refused"). The tables are the JSON files in keys/,
// which docs/development.md describes.
#pragma once

#include "runtime/base/Json.h"

#include <map>
#include <string>

namespace kiln {

class KeyTable {
public:
  enum class Use { Followed, Harmless, Refused };

  struct Row {
    Use use;
    /// For a refused key, the values that are accepted because they have no effect.
    Json accepted;
  };

  /// Looks up a name such as "models.bert", the table "bert" in keys/models.json. Returns null if
  /// there is no such table.
  static const KeyTable *find(std::string_view name);
  /// Like `find`, but throws if the table does not exist.
  static const KeyTable &get(std::string_view name);

  /// Returns the key's row, or the default row for unlisted keys.
  const Row &rowOf(std::string_view key) const;

private:
  KeyTable(const Json &topic, const std::string &name);
  void addRows(const Json &topic, const std::string &name);

  std::map<std::string, Row, std::less<>> rows;
  Row unlisted{Use::Refused, Json::array({nullptr})};
};

} // namespace kiln
