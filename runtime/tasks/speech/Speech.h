// Speech recognition, either with a CTC head or with a decoder.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

/// The base of both kinds, which answer input lines and have no data sets.
class SpeechTask : public Task {
public:
  std::unique_ptr<DataSet> read(const DataSource &, bool, BadExamples &) final;
  std::unique_ptr<TrainingSet> readExamples(const DataSource &, BadExamples &) final;
};

/// Speech recognition with Whisper's decoder.
std::unique_ptr<Task> createTranscription(const TaskModel &model, const RunOptions &options);

} // namespace kiln
