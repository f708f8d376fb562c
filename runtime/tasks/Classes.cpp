// The code fixes the number of labels and the loss, but not the names.
#include "runtime/tasks/Classes.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/Json.h"
#include "runtime/checkpoint/LabelNames.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/Task.h"

namespace kiln {

static void takeFromCheckpoint(Classes &classes, const pef::ProgramT &program,
                               const ModelFolder &checkpoint) {
  constexpr uint64_t maxConfigBytes = 64 << 20;
  std::string path = checkpoint.require("config.json");
  Json config = parseJson(readFile(path, "model config", maxConfigBytes), path);
  std::vector<std::string> names = readLabelNames(config, path);
  // A head of another size is refused or drawn afresh when the tensors are matched.
  if (names.size() != classes.names.size())
    return;
  if (!arePlaceholders(names))
    classes.names = std::move(names);
  // The compile has read the config of its own checkpoint, and may have overridden it.
  if (!pef::isTraining(program) && checkpoint.name() != program.model->source)
    classes.problem = readProblemType(config, path);
}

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

Classes chooseClasses(const pef::ProgramT &program, const std::optional<ModelFolder> &checkpoint,
                      const RunOptions &options) {
  const pef::ModelT &model = *program.model;
  Classes classes{model.labels, model.problem_type};
  if (classes.names.empty())
    return classes;
  if (checkpoint)
    takeFromCheckpoint(classes, program, *checkpoint);
  bool areSettled = classes.names == model.labels && !arePlaceholders(classes.names);
  if (!areSettled && pef::isTraining(program) && !options.trainFile.empty() &&
      classes.names.size() > 1 && classes.problem != regressionProblem)
    takeFromTrainFile(classes, program, options);
  return classes;
}

} // namespace kiln
