// Uses the Trainer's keys and tags, so that scripts and dashboards made for it go on working.
#include "runtime/train/TrainLog.h"

#include "runtime/base/Error.h"

#include <cmath>

namespace kiln {

TrainLog::TrainLog(TrainerState &state, const Schedule &schedule,
                   const std::filesystem::path &outputDir, bool toTensorboard)
    : state(state), schedule(schedule) {
  // A resumed run writes to the same directory, so TensorBoard shows one continuous curve.
  if (toTensorboard)
    events.emplace(outputDir / "runs" / "kiln", state.step + 1);
}

void TrainLog::record(Json values) {
  // JSON cannot represent the non-finite norm of a step that overflowed.
  std::erase_if(values.get_ref<Json::object_t &>(), [](const auto &entry) {
    return !std::isfinite(entry.second.template get<double>());
  });
  values["epoch"] = schedule.epochsAfter(state.step);
  std::string line = fmt::format("step {}/{}", state.step, schedule.totalSteps);
  for (const auto &entry : values.items()) {
    const std::string &key = entry.key();
    line += fmt::format(", {} {:.6g}", key, entry.value().get<double>());
    std::string tag = key.starts_with("eval_") ? "eval/" + key.substr(5)
                      : key == "perplexity"    ? "eval/" + key
                                               : "train/" + key;
    if (events)
      events->addScalar(tag, state.step, entry.value().get<float>());
  }
  inform(line);
  values["step"] = state.step;
  state.logHistory.push_back(std::move(values));
}

} // namespace kiln
