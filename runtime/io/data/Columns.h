// The names of a table's columns or of a row's fields, and what the usual ones mean.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace kiln {

/// Names match as `sameName` has it.
class Columns {
public:
  /// `owner` names the table or the row in errors.
  explicit Columns(std::string owner, std::span<const std::string> names = {}, bool named = true);

  /// Adds a name unless one that matches is there.
  void merge(const std::string &name);

  const std::string &owner() const { return subject; }
  const std::vector<std::string> &names() const { return all; }
  /// False where the columns are numbered, for want of a header.
  bool areNamed() const { return named; }

  /// The first of `wanted` that is a column, as the table spells it. Throws if it is there twice.
  std::optional<std::string> find(std::initializer_list<std::string_view> wanted) const;

  /// The column that `flag` names. Otherwise the error lists the columns.
  std::string require(const std::string &name, std::string_view flag) const;

  /// The column that `flag` names if `given` is not empty, and otherwise the first of `usual`.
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

/// The one or two columns whose names mark them as the model's texts, or none. Throws if the name
/// of a further column suggests a text too, which would be dropped.
std::vector<std::string> findUsualTextColumns(
    const Columns &columns,
    std::string_view remedy = "name the one or two that the model reads with --text_column_names");

/// Whether such a column usually holds text for a model, as `title` or `query` does.
bool isTextColumnName(std::string_view name);

/// Whether such a column numbers or names the rows.
bool isIdColumnName(std::string_view name);

/// Whether a line that holds this name is likely to be a header.
bool isUsualColumnName(std::string_view name);

/// The first few, in quotes, for a message.
std::string quoteNames(std::span<const std::string> names);

} // namespace kiln
