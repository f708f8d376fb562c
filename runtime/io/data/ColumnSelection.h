// Chooses the columns of a table that hold its texts, its labels, or its images or audio.
#pragma once

#include "runtime/io/data/MediaDirectory.h"
#include "runtime/io/data/Table.h"

namespace kiln {

/// Returns the column of --label_column_name, or one with a conventional name. Without a header,
/// returns the only column of numbers or repeated names that is not a row index.
std::optional<std::string> findLabelColumn(const Table &table, const DataOptions &options);

/// Like `findLabelColumn`, but throws an error that lists the columns if there is none.
std::string requireLabelColumn(const Table &table, const DataOptions &options);

/// Returns the table's own names for the columns of --text_column_names.
std::vector<std::string> requireNamedColumns(const Columns &columns, const DataOptions &options);

/// Returns one column or a pair: those of --text_column_names, those with conventional names, or
/// whatever remains besides the label and the ids. Otherwise throws an error that lists the
/// columns.
std::vector<std::string> chooseTextColumns(const Table &table, const DataOptions &options);

/// Like `findLabelColumn`, but also takes a column `score`, and throws if the flag's is missing.
std::optional<std::string> findScoreColumn(const Table &table, const DataOptions &options);

/// Returns the columns of an embedder's texts: those of --text_column_names or with conventional
/// names, followed by any negatives if it `takesNegatives`. `options` names the label's column, if
/// there is one.
std::vector<std::string> chooseTupleColumns(const Table &table, const DataOptions &options,
                                            bool takesNegatives);

/// Returns the column of --text_column_names, one with a conventional name, or the first column if
/// there is no header.
std::optional<std::string> findMediaColumn(const Columns &columns, const DataOptions &options,
                                           Modality modality);
std::string requireMediaColumn(const Columns &columns, const DataOptions &options,
                               Modality modality);

/// Returns the cell's path, resolved relative to `table` if necessary, or its embedded file as a
/// data URL.
std::string mediaOfCell(const Json &cell, const std::string &column, const Table &table);

} // namespace kiln
