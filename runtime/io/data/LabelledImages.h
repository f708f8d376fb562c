// Image classification examples come from one directory per class (ImageFolder), or a table of
// paths.
#pragma once

#include "runtime/io/data/Labels.h"

namespace kiln {

/// Each example's text is the path or data URL of its image. No image is opened.
LabelledTexts readLabelledImages(const DataSource &source, bool labelled, BadExamples &bad);

} // namespace kiln
