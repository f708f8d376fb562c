// Tells the user, the log history and TensorBoard how a run goes.
#pragma once

#include "runtime/train/EventFile.h"
#include "runtime/train/TrainerState.h"

namespace kiln {

class TrainLog {
public:
  /// `state` and `schedule` must outlive the log. Event files go beneath `outputDir`.
  TrainLog(TrainerState &state, const Schedule &schedule, const std::filesystem::path &outputDir,
           bool toTensorboard);

  /// Records an object of numbers, with the current step and epoch.
  void record(Json values);

private:
  TrainerState &state;
  const Schedule &schedule;
  std::optional<EventFile> events;
};

} // namespace kiln
