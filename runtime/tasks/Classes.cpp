// The code fixes the number of labels and the loss, but not the names.
#include "runtime/tasks/Classes.h"

#include "runtime/base/Error.h"
#include "runtime/checkpoint/LabelNames.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/Task.h"

namespace kiln {

static void takeFromTrainFile(Classes &classes, const pef::ProgramT &program,
                              const RunOptions &options) {
  LabelSet found = findTask(program.model->task)
                       .readLabels(options.trainFile, options.columns, options.skipBadExamples);
  bool hasOtherProblem =
      found.problem == LabelSet::Regression ||
      (found.problem == LabelSet::MultiLabel && classes.problem != multiLabelProblem);
  bool isCovered = coversLabels(classes.names, found.names);
  if (hasOtherProblem || (!isCovered && found.names.size() != classes.names.size()))
    throw badInput(
        "the labels of '{}' ({}) do not suit the {} classes of '{}'; compile it with\n  {}",
        options.trainFile.string(), found.names.empty() ? "scores" : listLabels(found.names),
        classes.names.size(), options.artifact.string(),
        compileCommand(program,
                       {{"num_labels", std::nullopt}, {"train_file", options.trainFile.string()}}));
  if (found.names.size() == classes.names.size() &&
      (!isCovered || arePlaceholders(classes.names))) {
    classes.names = std::move(found.names);
    inform(fmt::format("the labels are {}", listLabels(classes.names)));
  }
}

Classes chooseClasses(const pef::ProgramT &program, const pef::ModelT &described,
                      const RunOptions &options) {
  Classes classes{described.labels, described.problem_type, described.score_function};
  if (classes.names.empty())
    return classes;
  bool areSettled = classes.names == program.model->labels && !arePlaceholders(classes.names);
  if (!areSettled && pef::isTraining(program) && !options.trainFile.empty() &&
      classes.names.size() > 1 && classes.problem != regressionProblem)
    takeFromTrainFile(classes, program, options);
  return classes;
}

} // namespace kiln
