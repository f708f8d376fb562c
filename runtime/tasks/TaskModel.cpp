// Checks the flags that only some tasks take, and chooses a classifier's classes. The generated
// code fixes their number and the loss, but not their names.
#include "runtime/tasks/TaskModel.h"

#include "runtime/base/Error.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/data/Dataset.h"
#include "runtime/io/model/Description.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/io/tokenizer/Utf8.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/classification/ZeroShot.h"

#include <fmt/ranges.h>

namespace kiln {

void requireMatchingFlags(const pef::ProgramT &program, const RunOptions &options) {
  const pef::ModelT &model = *program.model;
  bool isBare = pef::isBareModule(model);
  auto refuse = [&](bool given, const char *flag, bool used) {
    if (given && !used)
      throw badInput("{} has no meaning for {} '{}'; drop the flag", flag,
                     isBare ? "the named tensors of" : model.task + ", the task of",
                     options.artifact.string());
  };
  refuse(!options.taskName.empty(), "--task_name", !isBare);
  refuse(!options.tokenizerName.empty(), "--tokenizer_name", !isBare);
  refuse(options.doLowerCase, "--do_lower_case", !isBare);
  bool classifiesTexts = model.task == "text-classification";
  if (!options.taskName.empty() && options.taskName != model.task &&
      !(classifiesTexts && options.taskName == zeroShotTask))
    throw badInput("--task_name is {}, but '{}' was compiled for {}; compile it with\n  {}",
                   options.taskName, options.artifact.string(), model.task,
                   compileCommand(program, {{"task_name", options.taskName}}));
  uint32_t length = options.maxSeqLength.value_or(0);
  if (length > longestSequence(model) && !isBare)
    throw badInput("--max_seq_length is {}, but the model has only {} positions", length,
                   longestSequence(model));
  if (length > model.max_seq_length)
    throw badInput("--max_seq_length is {}, but '{}' takes at most {}; compile it with\n  {}",
                   length, options.artifact.string(), model.max_seq_length,
                   compileCommand(program, {{"max_seq_length", std::to_string(length)}}));

  bool isRegression = model.problem_type == regressionProblem && model.labels.size() == 1;
  if (options.loss != pef::BatchLoss::None && options.loss != model.batch_loss &&
      !model.embedding && (options.loss != pef::BatchLoss::Mse || !isRegression))
    throw badInput("--loss is {}, but '{}' was compiled for another loss; compile it with\n  {}",
                   pef::nameOf(options.loss), options.artifact.string(),
                   compileCommand(program, {{"loss", pef::nameOf(options.loss)}}));
  refuse(!options.matryoshkaDims.empty(), "--matryoshka_dims", model.embedding != nullptr);

  bool tags = model.task == "token-classification";
  refuse(!options.aggregationStrategy.empty(), "--aggregation_strategy", tags);
  refuse(options.prompt.has_value(), "--prompt", model.embedding || classifiesTexts);
  refuse(options.promptName.has_value(), "--prompt_name", model.embedding || classifiesTexts);
  refuse(options.dimensions.has_value(), "--dimensions",
         model.embedding && model.task != sparseTask);
  bool embedsImages = model.task == "image-feature-extraction";
  refuse(options.pool.has_value(), "--pool", embedsImages);
  refuse(options.topK.has_value(), "--top_k",
         !tags && !model.embedding && !embedsImages && !isBare);
  bool isSpeech = model.task == "automatic-speech-recognition";
  refuse(options.speech.numBeams.has_value(), "--num_beams", isSpeech);
  refuse(options.speech.chunkLengthS != 0, "--chunk_length_s", isSpeech);
  refuse(!options.data.labelColumn.empty(), "--label_column_name",
         !model.labels.empty() || model.embedding);
}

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
        "the labels of '{}' ({}) do not match the {} classes of '{}'; compile it with\n  {}",
        source.file.string(), found.names.empty() ? "scores" : quoteNames(found.names),
        classes.names.size(), options.artifact.string(), compileCommandWithData(program, options));
  if (found.names.size() == classes.names.size() &&
      (!isCovered || arePlaceholders(classes.names))) {
    classes.names = std::move(found.names);
    inform(fmt::format("the labels are {}", quoteNames(classes.names)));
  }
}

static Classes chooseClasses(const pef::ProgramT &program, const pef::ModelT &described,
                             const RunOptions &options) {
  Classes classes{described.labels, described.problem_type, described.score_function,
                  described.label_smoothing};
  if (classes.names.empty())
    return classes;
  bool areFinal = classes.names == program.model->labels && !arePlaceholders(classes.names);
  if (!areFinal && pef::isTraining(program) && classes.names.size() > 1 &&
      classes.problem != regressionProblem)
    if (auto source =
            findTrainingData(options.trainFile, options.dataset, options.data, options.hub))
      takeFromTrainFile(classes, program, *source, options);
  return classes;
}

static uint32_t chooseQueryLength(const LoadedModel &model, const RunOptions &options) {
  const pef::TextInputT &text = *model.description().text;
  bool isOverridden = options.maxSeqLength || model.program().sources->overrides_length;
  // A multi-vector model is trained on queries of its own length, which no flag raises.
  if (!text.token_rules && (isOverridden || (text.query_length == 0 && text.document_length == 0)))
    return model.maxSeqLength();
  uint32_t capacity = model.maxRowLength();
  return std::min(capacity, findQueryLimit(text, model.tokenizerFiles()).value_or(capacity));
}

TaskModel::TaskModel(const Artifact &artifact, const RunOptions &options, bool withTokenizer)
    : LoadedModel(artifact, options, withTokenizer),
      chosenClasses(chooseClasses(program(), description(), options)),
      queryLimit(chooseQueryLength(*this, options)) {
  const pef::ModelT &compiled = *program().model;
  size_t width = compiled.label_kind == LabelKind::Span ? 2 : pef::classCountOf(compiled);
  if (compiled.label_kind != LabelKind::None && forward().outputWidth() != width)
    throw badInput("the output of '{}' does not match its task; compile it again",
                   options.artifact.string());
}

size_t TaskModel::hiddenSize() const {
  const pef::EntryPointT &entry =
      *program().entry_points[pef::requireEntry(program(), pef::EntryRole::Forward)];
  if (entry.outputs.empty())
    throw badInput("the artifact has no hidden states; compile it again");
  return *pef::elementCount(program().buffers[entry.outputs.front()->buffer]->shape);
}

const std::string &TaskModel::promptNamed(std::string_view name) const {
  if (const pef::NamedPromptT *prompt = findNamed(prompts(), name))
    return prompt->text;
  std::vector<std::string> names;
  for (const auto &prompt : prompts())
    names.push_back(prompt->name);
  throw badInput("the model has no prompt named '{:.80}'; {}", name,
                 names.empty() ? "it has no named prompts" : "it has " + quoteNames(names));
}

std::string choosePrompt(const TaskModel &model, const RunOptions &options) {
  if (options.prompt && options.promptName)
    throw badInput("--prompt and --prompt_name both choose the prompt; give only one of them");
  if (options.promptName)
    return model.promptNamed(*options.promptName);
  if (options.prompt && !isValidUtf8(*options.prompt))
    throw badInput("--prompt is not UTF-8 text");
  const pef::ModelT &described = model.description();
  if (options.prompt && !described.embedding && described.text->prompt.empty())
    throw badInput("--prompt has no meaning for a classifier that has no prompt of its own; drop "
                   "the flag");
  return options.prompt.value_or(described.text->prompt);
}

} // namespace kiln
