// The code fixes the number of labels and the loss, but not the names.
#include "runtime/tasks/Classes.h"

#include "runtime/base/Error.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/data/Dataset.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/Task.h"

#include <fmt/ranges.h>

namespace kiln {

std::string compileCommandWithData(const pef::ProgramT &program, const RunOptions &options,
                                   bool keepsLabelCount) {
  auto given = [](const std::string &value) {
    return value.empty() ? std::nullopt : std::optional(value);
  };
  const DataOptions &data = options.data;
  std::vector<FlagChange> changes{
      {"train_file", given(options.trainFile)},
      {"dataset_name", given(options.dataset.name)},
      {"dataset_config_name", given(options.dataset.config)},
      {"text_column_names", given(fmt::format("{}", fmt::join(data.textColumns, ",")))},
      {"label_column_name", given(data.labelColumn)},
      {"encoding", given(data.encoding)},
      {"delimiter", given(data.delimiter ? std::string(1, *data.delimiter) : "")},
      {"header", given(data.header ? fmt::format("{}", *data.header) : "")}};
  if (!keepsLabelCount)
    changes.push_back({"num_labels", std::nullopt});
  return compileCommand(program, changes);
}

static void takeFromTrainFile(Classes &classes, const pef::ProgramT &program,
                              const DataSource &source, const RunOptions &options) {
  LabelSet found = findTask(program.model->task).readLabels(source, options.skipBadExamples);
  bool hasOtherProblem =
      found.problem == LabelSet::Regression ||
      (found.problem == LabelSet::MultiLabel && classes.problem != multiLabelProblem);
  bool isCovered = coversLabels(classes.names, found.names);
  if (hasOtherProblem || (!isCovered && found.names.size() != classes.names.size()))
    throw badInput(
        "the labels of '{}' ({}) do not suit the {} classes of '{}'; compile it with\n  {}",
        source.file.string(), found.names.empty() ? "scores" : quoteNames(found.names),
        classes.names.size(), options.artifact.string(), compileCommandWithData(program, options));
  if (found.names.size() == classes.names.size() &&
      (!isCovered || arePlaceholders(classes.names))) {
    classes.names = std::move(found.names);
    inform(fmt::format("the labels are {}", quoteNames(classes.names)));
  }
}

Classes chooseClasses(const pef::ProgramT &program, const pef::ModelT &described,
                      const RunOptions &options) {
  Classes classes{described.labels, described.problem_type, described.score_function};
  if (classes.names.empty())
    return classes;
  bool areSettled = classes.names == program.model->labels && !arePlaceholders(classes.names);
  if (!areSettled && pef::isTraining(program) && classes.names.size() > 1 &&
      classes.problem != regressionProblem)
    if (auto source =
            findTrainingData(options.trainFile, options.dataset, options.data, options.hub))
      takeFromTrainFile(classes, program, *source, options);
  return classes;
}

} // namespace kiln
