// Builds the key tables from the JSON text that is compiled into the program.
#include "runtime/io/config/KeyTable.h"

#include "runtime/base/Error.h"

#include <mutex>

namespace kiln {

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

} // namespace kiln
