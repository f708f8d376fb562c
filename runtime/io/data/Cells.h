// The values of a table's cells, as people type them and spreadsheets save them.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// Without the spaces around it, no-break ones too.
std::string_view trimmed(std::string_view text);

/// Whether it holds nothing but spaces, tabs and line feeds.
bool isBlank(std::string_view text);

/// In lower case, and without spaces, hyphens and underscores.
std::string foldName(std::string_view name);

/// Equal but for the case of ASCII letters, and for spaces, hyphens and underscores.
bool sameName(std::string_view left, std::string_view right);

/// With its dot, in lower case.
std::string extensionOf(const std::filesystem::path &path);

/// Whether the file is named *.parquet, *.arrow or *.feather.
bool isColumnarName(const std::filesystem::path &path);

/// The order of file names in which part-2 comes before part-10.
bool isNaturallyBefore(const std::filesystem::path &left, const std::filesystem::path &right);

/// Throws, naming --encoding, unless `text` is UTF-8. `subject` is such as "the line".
void requireDecoded(std::string_view text, std::string_view subject);

/// A finite number, with a decimal point or a decimal comma.
std::optional<double> parseNumber(std::string_view text);

/// A string as it is, and a number or a truth value spelt out. Throws for anything else, and for
/// text that is not UTF-8. `column` names the cell in errors.
std::string textOfCell(const nlohmann::json &cell, std::string_view column);

/// The items of an array, or of a string that spells a list as JSON, Python or NumPy prints it.
std::optional<std::vector<std::string>> listOfCell(const nlohmann::json &cell,
                                                   std::string_view column);

} // namespace kiln
