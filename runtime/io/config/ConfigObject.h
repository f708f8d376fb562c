// A JSON object from one of a model's files, read against its key table.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

#include <map>
#include <optional>
#include <string>

namespace kiln {

/// A key table says, for each key of a model's config file, whether Kiln implements it
/// ("followed"), can ignore it ("harmless") or rejects it ("refused"). The tables are the JSON
/// files in keys/, which docs/development.md describes.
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

/// Parses JSON as Python writes it. `Infinity`, `-Infinity` and `NaN` become objects such as
/// {"__float__": "Infinity"}, which is how `transformers` 5 stores them.
Json parsePythonJson(std::string_view text, std::string_view source);

/// The constructor throws if the object has a key that the table refuses. Only keys that the table
/// lists as "followed" can be read, which keeps the code and the table in sync.
class ConfigObject {
public:
  /// `source` names the file in errors. `table` is a name such as "models.bert".
  ConfigObject(Json values, std::string source, std::string_view table);

  const std::string &source() const { return sourceName; }
  /// The whole object, for saving the file again.
  const Json &json() const { return values; }

  /// Whether the table accepts this key only with specific values.
  bool isRestricted(std::string_view key) const;

  /// Whether the key is present, even if it is null.
  bool contains(std::string_view key) const;
  /// Returns JSON null if the key is absent.
  const Json &at(std::string_view key) const;

  /// Returns nullopt if the key is absent or null.
  template <typename T>
  std::optional<T> find(std::string_view key) const {
    try {
      return at(key).is_null() ? std::nullopt : std::optional(exactly<T>(at(key)));
    } catch (const Json::exception &) {
      throw invalidValue(key, describeType(Json(T())));
    }
  }

  template <typename T>
  T get(std::string_view key, const T &fallback) const {
    return find<T>(key).value_or(fallback);
  }

  /// Reads an integer from 1 to `limit`. Without a fallback, the key is required.
  int64_t getSize(std::string_view key, std::optional<int64_t> fallback, int64_t limit) const;

  /// Returns the error "<source>: <key> is <value>, and Kiln needs <wanted>".
  Error invalidValue(std::string_view key, std::string_view wanted) const;

private:
  static std::string_view describeType(const Json &example);
  void requireFollowed(std::string_view key) const;

  Json values;
  std::string sourceName;
  const KeyTable *table;
};

} // namespace kiln
