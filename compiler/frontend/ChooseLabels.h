// Decides a classifier's labels, between the checkpoint, --num_labels and --train_file.
#pragma once

#include "compiler/frontend/Config.h"
#include "runtime/io/data/TrainingLabels.h"

namespace kiln {

struct ChosenLabels {
  std::vector<std::string> names;
  /// As `problem_type` spells it. Empty for tokens, and where inference may leave it open.
  std::string problem;
};

/// Those of --train_file or --dataset_name, if either is given.
std::optional<DataSource> findTrainingData(const CompileOptions &options);

/// The labels of whole sequences, which it also writes into the config. `read` finds those of the
/// training file.
ChosenLabels chooseLabels(Config &config, const CompileOptions &options, LabelReader read);

/// The same for the labels of tokens.
ChosenLabels chooseTags(Config &config, const CompileOptions &options);

} // namespace kiln
