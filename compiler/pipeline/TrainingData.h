// What a compile learns from the training data: the task that its labels imply, and those labels.
#pragma once

#include "compiler/frontend/Tasks.h"
#include "runtime/io/data/DataOptions.h"
#include "runtime/io/hub/HubOptions.h"

namespace kiln {

struct TrainingDataSettings {
  /// Both are empty if the compile was given no training data.
  std::filesystem::path file;
  DatasetName dataset;
  DataOptions format;
  HubFlags hub;
  bool skipBadExamples = false;
  std::optional<int64_t> numLabels;
  /// Whether the data's labels may replace a checkpoint's head of another size.
  bool ignoreMismatchedSizes = false;
};

/// The name of the task that the labels of the training data imply, if there are any.
std::optional<std::string> findTaskInData(const TrainingDataSettings &settings);

/// Chooses a classifier's labels from the checkpoint's, --num_labels and the training data's.
ClassLabels chooseLabels(LabelUnit unit, Config &config, Phase phase,
                         const TrainingDataSettings &settings);

/// The single output of a reranker that --loss trains.
ClassLabels chooseRerankerLabel(pef::BatchLoss loss, Config &config,
                                const TrainingDataSettings &settings);

} // namespace kiln
