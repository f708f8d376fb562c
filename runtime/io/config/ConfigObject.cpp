// Validates an object's keys against its table, and formats errors about its values.
#include "runtime/io/config/ConfigObject.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <fmt/ranges.h>
#include <mutex>

namespace kiln {

// Builds the key tables from the JSON text that is compiled into the program.

static constexpr std::pair<std::string_view, std::string_view> topicTexts[] = {
#include "KeyTables.inc"
};

KeyTable::KeyTable(const Json &topic, const std::string &name) { addRows(topic, name); }

/// A table's own rows override those of the tables that it extends.
void KeyTable::addRows(const Json &topic, const std::string &name) {
  const Json &table = topic.at(name);
  for (const Json &base : table.value("extends", Json::array()))
    addRows(topic, base);
  for (const Json &key : table.value("followed", Json::array()))
    rows[key] = {Use::Followed};
  for (const Json &keysOfOneReason : table.value("harmless", Json::object()))
    for (const Json &key : keysOfOneReason)
      rows[key] = {Use::Harmless};
  Json refused = table.value("refused", Json::object());
  for (const auto &[key, accepted] : refused.items())
    rows[key] = {Use::Refused, accepted};
  if (table.value("unlisted", "") == "harmless")
    unlisted = {Use::Harmless};
}

const KeyTable *KeyTable::find(std::string_view name) {
  // Tables are built lazily to keep start-up fast, since a run uses only a few of them.
  static std::mutex mutex;
  static std::map<std::string_view, Json> topics;
  static std::map<std::string, KeyTable, std::less<>> tables;
  std::scoped_lock lock(mutex);
  if (auto found = tables.find(name); found != tables.end())
    return &found->second;
  for (auto [topicName, text] : topicTexts) {
    if (name.find('.') != topicName.size() || !name.starts_with(topicName))
      continue;
    Json &topic = topics[topicName];
    if (topic.is_null())
      topic = Json::parse(text);
    if (std::string table(name.substr(topicName.size() + 1)); topic.contains(table))
      return &tables.emplace(name, KeyTable(topic, table)).first->second;
  }
  return nullptr;
}

const KeyTable &KeyTable::get(std::string_view name) {
  if (const KeyTable *table = find(name))
    return *table;
  throw failure("internal error: there is no key table '{}'", name);
}

const KeyTable::Row &KeyTable::rowOf(std::string_view key) const {
  auto found = rows.find(key);
  return found == rows.end() ? unlisted : found->second;
}

Json parsePythonJson(std::string_view text, std::string_view source) {
  constexpr std::string_view constants[] = {"Infinity", "-Infinity", "NaN"};
  std::string strict;
  size_t copied = 0;
  bool inString = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      inString = !inString;
    } else if (inString) {
      i += text[i] == '\\';
    } else if (auto *constant = std::ranges::find_if(
                   constants, [&](auto word) { return text.substr(i).starts_with(word); });
               constant != std::end(constants)) {
      strict +=
          fmt::format(R"({}{{"__float__": "{}"}})", text.substr(copied, i - copied), *constant);
      copied = i + constant->size();
      i = copied - 1;
    }
  }
  return parseJson(copied == 0 ? text : strict.append(text.substr(copied)), source);
}

static std::string formatConfigValue(const Json &value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

ConfigObject::ConfigObject(Json given, std::string source, std::string_view tableName)
    : values(std::move(given)), sourceName(std::move(source)), table(&KeyTable::get(tableName)) {
  if (!values.is_object())
    throw badInput("{} must hold a JSON object", sourceName);
  for (const auto &[key, value] : values.items()) {
    const KeyTable::Row &row = table->rowOf(key);
    if (row.use != KeyTable::Use::Refused ||
        std::find(row.accepted.begin(), row.accepted.end(), value) != row.accepted.end())
      continue;
    if (row.accepted.front().is_null())
      throw invalidValue(key, "it to be absent or null: this setting is not supported");
    std::vector<std::string> formatted;
    for (const Json &accepted : row.accepted)
      if (!accepted.is_null())
        formatted.push_back(formatConfigValue(accepted));
    throw invalidValue(
        key, fmt::format("{}: no other value is supported", fmt::join(formatted, " or ")));
  }
}

void ConfigObject::requireFollowed(std::string_view key) const {
  if (table->rowOf(key).use != KeyTable::Use::Followed)
    throw failure("internal error: the key table of {} does not list '{}' as followed", sourceName,
                  key);
}

bool ConfigObject::isRestricted(std::string_view key) const {
  return table->rowOf(key).use == KeyTable::Use::Refused;
}

bool ConfigObject::contains(std::string_view key) const {
  requireFollowed(key);
  return values.contains(key);
}

const Json &ConfigObject::at(std::string_view key) const {
  static const Json null;
  return contains(key) ? *values.find(key) : null;
}

int64_t ConfigObject::getSize(std::string_view key, std::optional<int64_t> fallback,
                              int64_t limit) const {
  int64_t size = find<int64_t>(key).value_or(fallback.value_or(0));
  if (size < 1 || size > limit)
    throw invalidValue(key, fmt::format("a whole number from 1 to {}", limit));
  return size;
}

Error ConfigObject::invalidValue(std::string_view key, std::string_view wanted) const {
  auto found = values.find(key);
  std::string name = formatConfigValue(key);
  return badInput("{}: {:.80} is {:.120}, and Kiln needs {}", sourceName,
                  name.substr(1, name.size() - 2),
                  found == values.end() ? "missing" : formatConfigValue(*found), wanted);
}

std::string_view ConfigObject::describeType(const Json &example) {
  if (example.is_boolean())
    return "true or false";
  if (example.is_number())
    return example.is_number_integer() ? "a whole number that is in range" : "a number";
  if (example.is_string())
    return "a string";
  return example.is_array() ? "a list of the usual values" : "an object of the usual values";
}

} // namespace kiln
