// Reads the examples of image classification: a folder for each class, or a table of paths.
#pragma once

#include "runtime/data/Labels.h"

namespace kiln {

/// The source's examples, each with its picture's path as its text. No picture is opened.
std::vector<LabelledText> readLabelledImages(const DataSource &source, const ColumnNames &columns,
                                             bool labelled, BadExamples &bad);

/// A LabelReader.
LabelSet readLabelsOfImages(const std::filesystem::path &path, const ColumnNames &columns,
                            bool skipsBadExamples);

} // namespace kiln
