// The labels that a whole training file gives to a classifier.
#pragma once

#include "runtime/io/data/Labels.h"

namespace kiln {

using LabelReader = LabelSet (*)(const DataSource &source, bool skipsBadExamples);

LabelSet readLabelsOfTexts(const DataSource &source, bool skipsBadExamples);
LabelSet readLabelsOfWords(const DataSource &source, bool skipsBadExamples);
LabelSet readLabelsOfImages(const DataSource &source, bool skipsBadExamples);

/// Whether each of `labels` stands for one of the model's `names`.
bool coversLabels(const std::vector<std::string> &names, std::span<const std::string> labels);

} // namespace kiln
