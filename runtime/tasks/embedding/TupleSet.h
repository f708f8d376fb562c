// The training set of an embedder.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

class TextEncoder;

/// An example's score, or its teacher's vector, which must have `width` values.
std::vector<float> readTargets(const LabelledText &example, size_t width);

/// Throws unless the first of the examples has an anchor, a positive and no label.
void requireAnchors(const LabelledTexts &data, const DataSource &source);

/// Reads the examples, and gives them the loss that the flags, the artifact or else their columns
/// choose. A text that occurs in many examples is stored once.
std::unique_ptr<TrainingSet> readTupleSet(const DataSource &source, const TaskModel &model,
                                          const RunOptions &options, TextEncoder &encoder,
                                          BadExamples &bad);

} // namespace kiln
