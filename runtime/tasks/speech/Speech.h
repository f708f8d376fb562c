// Turns recordings into text, frame by frame or with a decoder.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

/// What both kinds share: they answer lines, and have no data sets.
class SpeechTask : public Task {
public:
  std::unique_ptr<DataSet> read(const DataSource &, bool, BadExamples &) final;
  std::unique_ptr<TrainingSet> readExamples(const DataSource &, BadExamples &) final;
};

} // namespace kiln
