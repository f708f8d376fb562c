// Chooses the columns of a table that hold its texts, its labels, or its images or audio.
#pragma once

#include "runtime/io/data/MediaDirectory.h"
#include "runtime/io/data/Table.h"

namespace kiln {

/// The column that --label_column_name names, or a usual one. Without a header, it is the only
/// column of numbers or of repeating names that does not number the rows.
std::optional<std::string> findLabelColumn(const Table &table, const DataOptions &options);

/// The same, where the error lists the columns if there is none.
std::string requireLabelColumn(const Table &table, const DataOptions &options);

/// Those of --text_column_names, as the table spells them.
std::vector<std::string> requireNamedColumns(const Columns &columns, const DataOptions &options);

/// One column or a pair: those of --text_column_names, the usual ones, or all that is left beside
/// the label and the ids. Otherwise the error lists the columns.
std::vector<std::string> chooseTextColumns(const Table &table, const DataOptions &options);

/// The column of --text_column_names, one with a usual name, or the first without a header.
std::optional<std::string> findMediaColumn(const Columns &columns, const DataOptions &options,
                                           Medium medium);
std::string requireMediaColumn(const Columns &columns, const DataOptions &options, Medium medium);

/// A cell's path, located beside `table` if need be, or the file that it holds, as a data URL.
std::string mediaOfCell(const Json &cell, const std::string &column, const Table &table);

} // namespace kiln
