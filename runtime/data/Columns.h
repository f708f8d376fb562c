// Chooses the columns of a table that hold its texts and its labels.
#pragma once

#include "runtime/data/MediaFolder.h"

#include <optional>
#include <string>
#include <vector>

namespace kiln {

class Table;

/// The flags --text_column_names, cut at its commas, and --label_column_name. Either may be empty.
struct ColumnNames {
  std::vector<std::string> text;
  std::string label;

  std::vector<std::string> all() const;
};

struct TextColumns {
  std::string text;
  std::optional<std::string> pair, label;
};

/// Prints the choice. Where there is none to make, the error lists the columns.
TextColumns chooseTextColumns(const Table &table, const ColumnNames &names, bool labelled);

/// The names that a column of such files' paths may have.
std::vector<std::string> pathColumnNames(Medium medium);

/// The column with one of those names, or the first of a table without a header.
std::string choosePathColumn(const Table &table, Medium medium);

} // namespace kiln
