// Trims, compares and converts cells.
#include "runtime/io/data/Cells.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/io/data/LineReader.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstring>

namespace kiln {

std::string_view trimmed(std::string_view text) {
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (std::string_view space : {" ", "\t", "\n", "\u00A0", "\uFEFF"}) {
      if (text.starts_with(space))
        text.remove_prefix(space.size());
      if (text.ends_with(space))
        text.remove_suffix(space.size());
    }
  }
  return text;
}

bool isBlank(std::string_view text) {
  return text.find_first_not_of(" \t\n") == std::string_view::npos;
}

std::string normalizeColumnName(std::string_view name) {
  std::string folded;
  for (unsigned char letter : trimmed(name))
    if (letter != ' ' && letter != '_' && letter != '-')
      folded += static_cast<char>(std::tolower(letter));
  return folded;
}

bool sameName(std::string_view left, std::string_view right) {
  return normalizeColumnName(left) == normalizeColumnName(right);
}

bool isNaturallyBefore(const std::filesystem::path &left, const std::filesystem::path &right) {
  return ::strverscmp(left.c_str(), right.c_str()) < 0;
}

void requireUtf8(std::string_view text, std::string_view subject) {
  if (!isValidUtf8(text))
    throw badInput("{} is not UTF-8 text; save the file as UTF-8, or name its encoding, such as "
                   "--encoding windows-1252",
                   subject);
}

std::optional<double> parseNumber(std::string_view text) {
  std::string digits(trimmed(text));
  if (digits.starts_with("\u2212"))
    digits.replace(0, std::string_view("\u2212").size(), "-");
  if (digits.starts_with('+'))
    digits.erase(0, 1);
  std::ranges::replace(digits, ',', '.');
  double value = 0;
  const char *end = digits.data() + digits.size();
  auto [stop, error] = std::from_chars(digits.data(), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value))
    return std::nullopt;
  return value;
}

std::string textOfCell(const Json &cell, std::string_view column) {
  if (cell.is_number_float() && !std::isfinite(cell.get<double>()))
    throw badInput("the column '{}' holds an infinite number", column);
  if (cell.is_number() || cell.is_boolean())
    return cell.dump();
  if (cell.is_null())
    throw badInput("the column '{}' has no value", column);
  if (cell.is_binary())
    return textOfCell(std::string(cell.get_binary().begin(), cell.get_binary().end()), column);
  if (!cell.is_string())
    throw badInput("the column '{}' must hold text, not an {}", column, cell.type_name());
  const auto &text = cell.get_ref<const std::string &>();
  if (text.size() > maxLineBytes)
    throw badInput("the column '{}' is longer than the limit of {} MiB", column,
                   maxLineBytes >> 20);
  requireUtf8(text, fmt::format("the column '{}'", column));
  return text;
}

/// The items between the brackets of `['a', "b's"]` or `[1 2]`.
static std::optional<std::vector<std::string>> parsePrintedList(std::string_view rest) {
  constexpr std::string_view separators = ", \n";
  std::vector<std::string> items;
  while (true) {
    rest.remove_prefix(std::min(rest.find_first_not_of(separators), rest.size()));
    if (rest.empty())
      return items;
    std::string &item = items.emplace_back();
    char quote = rest.front();
    if (quote != '\'' && quote != '"') {
      item = rest.substr(0, rest.find_first_of(separators));
      rest.remove_prefix(item.size());
      continue;
    }
    size_t position = 1;
    for (; position < rest.size() && rest[position] != quote; ++position) {
      position += rest[position] == '\\' && position + 1 < rest.size();
      item += rest[position];
    }
    if (position == rest.size())
      return std::nullopt;
    rest.remove_prefix(position + 1);
  }
}

std::optional<std::vector<std::string>> listOfCell(const Json &cell, std::string_view column) {
  if (cell.is_array()) {
    std::vector<std::string> items;
    for (const Json &item : cell)
      items.push_back(textOfCell(item, column));
    return items;
  }
  std::string whole = textOfCell(cell, column);
  std::string_view text = trimmed(whole);
  if (!text.starts_with('[') || !text.ends_with(']'))
    return std::nullopt;
  if (Json::accept(text))
    return listOfCell(parseJson(text, column), column);
  return parsePrintedList(text.substr(1, text.size() - 2));
}

} // namespace kiln
