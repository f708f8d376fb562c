// Reads the examples of image classification: a directory for each class, or a table of paths.
#pragma once

#include "runtime/io/data/Labels.h"

namespace kiln {

/// The source's examples, each with its image's path or data URL as its text. No image is opened.
LabelledTexts readLabelledImages(const DataSource &source, bool labelled, BadExamples &bad);

} // namespace kiln
