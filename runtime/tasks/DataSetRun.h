// The data sets that the flags of `kiln run` name: for training, `--do_eval` and `--do_predict`.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/tasks/Task.h"

namespace kiln {

/// Reads and checks all of --train_file, or of the training file in --data_dir.
std::unique_ptr<TrainingSet> readTrainingSet(Task &task, const RunOptions &options);

/// The sets of --do_eval and --do_predict, of which there may be none. They are read at once, and
/// run as often as wanted, with the weights that the model then has. Between its calls the caller
/// may use `model.mesh()`.
class HeldOutSets {
public:
  /// The arguments must outlive this.
  HeldOutSets(Task &task, TaskModel &model, const RunOptions &options);
  ~HeldOutSets();

  /// Runs the validation set, which --do_eval must have asked for. Gives the object of
  /// `eval_results.json`: `eval_f1`, `eval_loss`, `eval_runtime` and so on.
  nlohmann::json evaluate();

  /// The keys of that object that score the model.
  std::vector<std::string> metricNames() const;

  /// Runs every set, writes their files to --output_dir, adds their results to the
  /// `all_results.json` there, and returns them. With `reuseEvaluation`, the last `evaluate`
  /// stands for the validation set.
  nlohmann::json runAndWrite(bool reuseEvaluation = false);

private:
  class Pass;

  TaskModel &model;
  const RunOptions &options;
  std::vector<Pass> passes;
};

} // namespace kiln
