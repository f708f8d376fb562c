// Parses the values of table cells, tolerating the ways that people and spreadsheets write them.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// Strips surrounding whitespace, including no-break spaces.
std::string_view trimmed(std::string_view text);

/// Whether it holds nothing but spaces, tabs and line feeds.
bool isBlank(std::string_view text);

/// Converts to lower case, and removes spaces, hyphens and underscores.
std::string normalizeColumnName(std::string_view name);

/// Compares names, ignoring ASCII case, spaces, hyphens and underscores.
bool sameName(std::string_view left, std::string_view right);

/// Natural sort order for file names, in which part-2 comes before part-10.
bool isNaturallyBefore(const std::filesystem::path &left, const std::filesystem::path &right);

/// Throws an error that suggests --encoding unless `text` is UTF-8. `subject` describes the text,
/// such as "the line".
void requireUtf8(std::string_view text, std::string_view subject);

/// Parses a finite number, with a decimal point or a decimal comma.
std::optional<double> parseNumber(std::string_view text);

/// Returns a string cell unchanged, and formats a number or a boolean. Throws for any other type,
/// and for text that is not UTF-8. `column` names the cell in errors.
std::string textOfCell(const nlohmann::json &cell, std::string_view column);

/// Returns the items of an array, or of a string that holds a list as JSON, Python or NumPy prints
/// it.
std::optional<std::vector<std::string>> listOfCell(const nlohmann::json &cell,
                                                   std::string_view column);

} // namespace kiln
