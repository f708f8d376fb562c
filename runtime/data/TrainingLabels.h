// The labels that a whole training file gives to a classifier.
#pragma once

#include "runtime/data/Labels.h"

namespace kiln {

using LabelReader = LabelSet (*)(const std::filesystem::path &file, const ColumnNames &columns,
                                 bool skipsBadExamples);

LabelSet readLabelsOfTexts(const std::filesystem::path &file, const ColumnNames &columns,
                           bool skipsBadExamples);
LabelSet readLabelsOfWords(const std::filesystem::path &file, const ColumnNames &columns,
                           bool skipsBadExamples);

/// If each example's list is a flag for each class, such as [0, 1, 1], their number. Lists of two
/// could also name the classes 0 and 1, unless one of them repeats a value.
std::optional<size_t> countLabelFlags(std::span<const LabelledText> examples);

/// Whether each of `labels` stands for one of the model's `names`.
bool coversLabels(const std::vector<std::string> &names, std::span<const std::string> labels);

/// The first few, for a message.
std::string listLabels(std::span<const std::string> names);

} // namespace kiln
