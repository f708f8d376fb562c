// The base of the tasks that only answer texts: they have neither a loss nor a metric.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/tasks/PreparedSet.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"

namespace kiln {

class InferenceTask : public Task {
public:
  InferenceTask(const TaskModel &model, const RunOptions &options)
      : model(model), options(options), encoder(model), prompt(choosePrompt(model, options)) {}

  void endRows(std::string_view source) override { encoder.reportTruncation(source); }

  std::unique_ptr<DataSet> read(const DataSource &source, bool labelled, BadExamples &bad) final {
    if (labelled)
      throw badInput("--do_eval has no metric for the task {}; use --input or --do_predict",
                     model.description().task);
    return prepareTexts(*this, source, bad);
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &, BadExamples &) final {
    throw badInput("Kiln does not train the task {}", model.description().task);
  }

protected:
  const TaskModel &model;
  const RunOptions &options;
  TextEncoder encoder;
  std::string prompt;
};

} // namespace kiln
