// Evaluates an embedder as a retriever.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

/// Each anchor searches all of the set's positives and negatives by cosine similarity.
std::unique_ptr<DataSet>
makeRetrievalSet(const LabelledTexts &data,
                 const std::function<Sequence(const std::string &)> &encode, BadExamples &bad);

} // namespace kiln
