// Builds the key tables from the JSON text that is compiled into the program.
#include "runtime/config/KeyTable.h"

#include "runtime/base/Error.h"

namespace kiln {

static constexpr std::pair<std::string_view, std::string_view> topicTexts[] = {
#include "KeyTables.inc"
};

KeyTable::KeyTable(const Json &topic, const std::string &name) { addRows(topic, name); }

/// A table's own rows replace those of the tables that it extends.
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
  static const auto tables = [] {
    std::map<std::string, KeyTable, std::less<>> all;
    for (auto [topicName, text] : topicTexts) {
      Json topic = Json::parse(text);
      for (const auto &table : topic.items())
        all.emplace(fmt::format("{}.{}", topicName, table.key()), KeyTable(topic, table.key()));
    }
    return all;
  }();
  auto found = tables.find(name);
  return found == tables.end() ? nullptr : &found->second;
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
