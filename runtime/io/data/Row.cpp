// Checked access to a row's fields.
#include "runtime/io/data/Row.h"

#include "runtime/base/Json.h"
#include "runtime/io/data/Cells.h"

namespace kiln {

Error lineTooLong() {
  return badInput("the line is longer than the limit of {} MiB", maxLineBytes >> 20);
}

Json parseRow(std::string_view text) {
  // The JSON library would treat a zero byte as the end of the text.
  if (text.find('\0') != std::string::npos)
    throw badInput("not valid JSON: the row holds a zero byte");
  Json row;
  try {
    row = parseJson(text, "");
  } catch (const Error &error) {
    requireUtf8(text, "the row");
    std::string_view message = error.what();
    throw badInput("{}; each row must be one JSON object, without NaN",
                   message.substr(message.find(": ") + 2));
  }
  requireObject(row);
  return row;
}

Json parseLine(const Line &line) {
  if (line.tooLong)
    throw lineTooLong();
  return parseRow(line.text);
}

bool isJsonObject(std::string_view text) {
  return trimmed(text).starts_with("{") && text.find(':') != std::string::npos &&
         Json::accept(text);
}

void requireObject(const Json &row) {
  if (!row.is_object())
    throw badInput("expected a JSON object, found {}", row.type_name());
}

const Json &fieldOf(const Json &row, const char *key) {
  requireObject(row);
  if (auto found = row.find(key); found != row.end())
    return *found;
  std::string present;
  for (auto field = row.begin(); field != row.end() && present.size() < 200; ++field)
    present += fmt::format("{}{:.40}", present.empty() ? "" : ", ", field.key());
  throw badInput("the field '{}' is missing (found: {})", key, row.empty() ? "none" : present);
}

bool hasField(const Json &row, const char *key) { return row.contains(key) && !row[key].is_null(); }

std::optional<bool> switchOf(const Json &row, const char *key) {
  if (!hasField(row, key))
    return std::nullopt;
  const Json &value = row[key];
  for (bool truth : {false, true})
    if (value == truth ||
        (value.is_string() && sameName(value.get<std::string>(), truth ? "true" : "false")))
      return truth;
  throw badInput("`{}` must be true or false", key);
}

std::optional<uint32_t> countOf(const Json &row, const char *key) {
  if (!hasField(row, key))
    return std::nullopt;
  const Json &given = row[key];
  Json value = given.is_string() && given.get_ref<const std::string &>().size() < 32
                   ? Json::parse(given.get_ref<const std::string &>(), nullptr, false)
                   : given;
  double number = value.is_number() ? value.get<double>() : 0;
  if (number < 1 || number > UINT32_MAX || number != std::trunc(number))
    throw badInput("`{}` must be a whole number from 1 up", key);
  return static_cast<uint32_t>(number);
}

void rejectFields(const Json &row, std::initializer_list<const char *> keys,
                  std::string_view user) {
  for (const char *key : keys)
    if (hasField(row, key))
      throw badInput("`{}` has no meaning for {}; remove it", key, user);
}

const std::string &textOf(const Json &row, const char *key) {
  const Json &field = fieldOf(row, key);
  if (!field.is_string())
    throw badInput("the field '{}' must be a string, not {}", key, field.type_name());
  return field.get_ref<const std::string &>();
}

const Json &listOf(const Json &row, const char *key) {
  const Json &field = fieldOf(row, key);
  if (!field.is_array())
    throw badInput("the field '{}' must be an array, not {}", key, field.type_name());
  return field;
}

std::string quoteJson(std::string_view text) { return idJson(text); }

std::string idJson(const Json &id) {
  return escapeControls(id.dump(-1, ' ', false, Json::error_handler_t::replace));
}

uint64_t textBytesOf(const Json &value) {
  constexpr uint64_t tokenBytes = 4;
  if (value.is_string())
    return value.get_ref<const std::string &>().size();
  if (value.is_primitive())
    return tokenBytes;
  uint64_t bytes = 0;
  for (const Json &item : value)
    bytes += textBytesOf(item);
  return bytes;
}

std::string realJson(double value) { return Json(value).dump(); }

} // namespace kiln
