// The data sets that the flags of `kiln run` name: for training, `--do_eval` and `--do_predict`.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/tasks/Task.h"

namespace kiln {

/// Reads and checks all of --train_file, or of the training file in --data_dir.
std::unique_ptr<TrainingSet> readTrainingSet(Task &task, const RunOptions &options);

/// The data sets of --do_eval and --do_predict, if any. The constructor reads them, and they can
/// then be run any number of times with the model's current weights. The caller may use
/// `model.mesh()` between calls.
class EvalDataSets {
public:
  /// The arguments must outlive this.
  EvalDataSets(Task &task, TaskModel &model, const RunOptions &options);
  ~EvalDataSets();

  /// Runs the validation set, which requires --do_eval. Returns the contents of
  /// `eval_results.json`: `eval_f1`, `eval_loss`, `eval_runtime` and so on.
  nlohmann::json evaluate();

  /// The keys of that result that are metrics of the model's quality.
  std::vector<std::string> metricNames() const;

  /// Runs every set, writes their files to --output_dir, merges their results into the
  /// `all_results.json` there, and returns them. With `reuseEvaluation`, the result of the last
  /// `evaluate` is used for the validation set. `epoch` is how long the model was just trained.
  nlohmann::json runAndWrite(bool reuseEvaluation = false,
                             std::optional<double> epoch = std::nullopt);

private:
  class Pass;

  TaskModel &model;
  const RunOptions &options;
  std::vector<Pass> passes;
};

} // namespace kiln
