// The names of a table's columns or a row's fields, and the conventional names that Kiln
// recognizes.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kiln {

/// Names are compared with `sameName`.
class Columns {
public:
  /// `owner` names the table or the row in errors.
  explicit Columns(std::string owner, std::span<const std::string> names = {}, bool named = true);

  /// Adds a name unless it matches an existing one.
  void merge(const std::string &name);

  const std::string &owner() const { return subject; }
  const std::vector<std::string> &names() const { return all; }
  /// False if the table has no header, in which case the columns are numbered.
  bool areNamed() const { return named; }

  /// Returns the table's own name for the first of `wanted` that it has. Throws if it has that
  /// column twice.
  std::optional<std::string> find(std::initializer_list<std::string_view> wanted) const;

  /// Returns the column `name`, which came from `flag`. Throws an error that lists the columns if
  /// it is missing.
  std::string require(const std::string &name, std::string_view flag) const;

  /// Returns the column `given`, which came from `flag`, or if that is empty, the first match in
  /// `usual`.
  std::string choose(const std::string &given, std::string_view flag, std::string_view content,
                     std::initializer_list<std::string_view> usual) const;

  /// For errors: "its columns are 'a', 'b'".
  std::string describe() const;

private:
  std::string subject;
  std::vector<std::string> all;
  std::multimap<std::string, size_t> byFoldedName;
  bool named;
};

/// Returns the one or two columns with conventional names for the model's text, or none. Throws if
/// another column's name also suggests text, because that column would be silently dropped.
std::vector<std::string> findConventionalTextColumns(
    const Columns &columns,
    std::string_view remedy = "name the one or two that the model reads with --text_column_names");

/// Whether such a column usually holds text for a model, as `title` or `query` does.
bool isTextColumnName(std::string_view name);

/// Whether the name starts with "negative", as a column of hard negatives does.
bool isNegativeColumnName(std::string_view name);

/// Whether the name is that of an id or index column.
bool isIdColumnName(std::string_view name);

/// Whether a line that holds this name is likely to be a header.
bool isConventionalColumnName(std::string_view name);

/// Quotes and joins the first few names for a message.
std::string quoteNames(std::span<const std::string> names);

} // namespace kiln
