// Says what Kiln does with each key of a file that gives a model its meaning. The tables are the
// JSON files in keys/, which docs/development.md describes.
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
    /// For a refused key, the values at which it changes nothing.
    Json accepted;
  };

  /// "models.bert" is the table "bert" of keys/models.json. Null if there is none.
  static const KeyTable *find(std::string_view name);
  /// The same for a table that must exist.
  static const KeyTable &get(std::string_view name);

  /// The key's own row, or else the row for unlisted keys.
  const Row &rowOf(std::string_view key) const;

private:
  KeyTable(const Json &topic, const std::string &name);
  void addRows(const Json &topic, const std::string &name);

  std::map<std::string, Row, std::less<>> rows;
  Row unlisted{Use::Refused, Json::array({nullptr})};
};

} // namespace kiln
