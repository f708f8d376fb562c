// Trains and evaluates a reranker on anchors, positives and negatives. It reads an anchor together
// with each candidate, so these are the pairs of a text classifier with one output.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

class TextEncoder;

/// The training set of --loss mnrl. The encoder must outlive it.
std::unique_ptr<TrainingSet> makeRankedPairs(const LabelledTexts &data, const DataSource &source,
                                             TextEncoder &encoder, const std::string &prompt,
                                             BadExamples &bad);

/// A validation set in which each example ranks its own positive among its own negatives.
std::unique_ptr<DataSet> makeRerankingSet(const LabelledTexts &data, const DataSource &source,
                                          TextEncoder &encoder, const std::string &prompt,
                                          BadExamples &bad);

} // namespace kiln
