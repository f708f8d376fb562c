// Parses an input row, which is a JSON object. Errors say what is wrong, and the caller adds where.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/io/data/LineReader.h"

#include <nlohmann/json_fwd.hpp>

namespace kiln {

/// Parses `text`, which must be a JSON object.
nlohmann::json parseRow(std::string_view text);
nlohmann::json parseLine(const Line &line);

bool isJsonObject(std::string_view text);

Error lineTooLong();

void requireObject(const nlohmann::json &row);

/// A field that must exist.
const nlohmann::json &fieldOf(const nlohmann::json &row, const char *key);

/// Whether the row has this field, with a value other than null.
bool hasField(const nlohmann::json &row, const char *key);

/// A field that is absent or holds true or false, perhaps as a table's cell spells it.
std::optional<bool> switchOf(const nlohmann::json &row, const char *key);

/// A field that is absent or holds a whole number from 1 up, perhaps as a table's cell spells it.
std::optional<uint32_t> countOf(const nlohmann::json &row, const char *key);

/// Throws if the row has one of these fields. `user` is what cannot follow them.
void rejectFields(const nlohmann::json &row, std::initializer_list<const char *> keys,
                  std::string_view user);

/// A field that must hold a string.
const std::string &textOf(const nlohmann::json &row, const char *key);

/// A field that must hold an array.
const nlohmann::json &listOf(const nlohmann::json &row, const char *key);

/// `text` as a JSON string.
std::string quoteJson(std::string_view text);

/// A row's `id` as JSON.
std::string idJson(const nlohmann::json &id);

/// The bytes of the strings in a value, and a token's worth for each other value.
uint64_t textBytesOf(const nlohmann::json &value);

/// Formats `value` as a JSON number that parses as floating point: 1.0, not 1.
std::string realJson(double value);

} // namespace kiln
