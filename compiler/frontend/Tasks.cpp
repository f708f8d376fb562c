// The table of tasks. Without --task_name, only a class of `transformers` itself names a task: any
// other class may compute anything.
#include "compiler/frontend/Tasks.h"

#include "runtime/io/data/ImpliedTask.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/io/model/StoredTensors.h"

namespace kiln {

// An architecture gets the first task whose suffix it has.
static constexpr CompiledTask tasks[] = {
    {"squad", "ForQuestionAnswering", defineQuestionAnswering},
    {"squad_v2", "ForQuestionAnswering", defineQuestionAnswering},
    {"text-classification", "ForSequenceClassification", defineTextClassifier},
    {"token-classification", "ForTokenClassification", defineTokenClassifier},
    {"fill-mask", "ForMaskedLM", defineMaskedLm},
    {"causal-lm", "", defineCausalLm},
    {"feature-extraction", "Model", defineEmbedder},
    {"image-classification", "", defineImageClassifier, false},
    {"automatic-speech-recognition", "", defineRecognizer, false},
};

std::string CompiledTask::getSuffix(const Encoder &encoder) const {
  if (!readsText)
    return encoder.soleSuffix;
  return suffix.empty() ? encoder.causalSuffix : suffix.str();
}

static std::string listTasks() {
  return llvm::join(llvm::map_range(tasks, std::mem_fn(&CompiledTask::name)), ", ");
}

static const CompiledTask &getNamedTask(const std::string &name, const Encoder &encoder) {
  if (!encoder.soleTask.empty() && name != encoder.soleTask)
    throw badInput("--task_name is {}, but Kiln compiles only {} for {}", name, encoder.soleTask,
                   encoder.className);
  const CompiledTask *task = std::ranges::find(tasks, name, &CompiledTask::name);
  if (task == std::end(tasks))
    throw badInput("--task_name {} is not supported. Kiln compiles {}", name, listTasks());
  if (!task->readsText && encoder.soleTask.empty())
    throw badInput("--task_name is {}, but {} reads text", name, encoder.className);
  return *task;
}

/// Null if the end of a class's name, such as "ForCTC", names no task of this family.
static const CompiledTask *findTaskOfSuffix(llvm::StringRef suffix, const Encoder &encoder) {
  // A pretrained image encoder is there to be given a classifier.
  constexpr llvm::StringRef imageSuffixes[] = {"ForMaskedImageModeling",
                                               "ForImageClassificationWithTeacher"};
  if (!encoder.soleTask.empty()) {
    bool suits =
        suffix == encoder.soleSuffix || suffix.empty() || suffix == "Model" ||
        (encoder.soleTask == "image-classification" && llvm::is_contained(imageSuffixes, suffix));
    return suits ? &getNamedTask(encoder.soleTask, encoder) : nullptr;
  }
  if (suffix == "ForCausalLM")
    return &getNamedTask("causal-lm", encoder);
  const CompiledTask *task = llvm::find_if(tasks, [&](const CompiledTask &one) {
    return one.readsText && one.getSuffix(encoder) == suffix;
  });
  return task == std::end(tasks) ? nullptr : task;
}

/// sentence-transformers saves a bare encoder, under a config that may still name the head of its
/// past. A directory that really holds such a head was fine-tuned afterwards.
static bool storesTunedHead(const ModelDirectory &directory, const Encoder &encoder) {
  StoredTensors stored(directory, encoder.prefix);
  return llvm::any_of(
      std::array{"classifier.weight", "classifier.out_proj.weight", "qa_outputs.weight"},
      [&](const char *name) { return stored.find(name) != nullptr; });
}

const CompiledTask &chooseTask(const CompileOptions &options, Config &config,
                               const Encoder &encoder, llvm::ArrayRef<llvm::StringRef> classNames) {
  std::string architecture = config.getArchitecture();
  if (options.taskName)
    return getNamedTask(*options.taskName, encoder);
  // Old checkpoints mix the families' names, as in a camembert that is a RobertaForMaskedLM.
  llvm::StringRef suffix = architecture;
  for (llvm::StringRef className : classNames)
    if (suffix.consume_front(className))
      break;
  const CompiledTask *task = findTaskOfSuffix(suffix, encoder);

  const ModelDirectory &directory = config.getDirectory();
  SentenceModelKind kind = getSentenceModelKind(directory);
  if (kind == SentenceModelKind::CrossEncoder)
    return getNamedTask("text-classification", encoder);
  bool mayBeTuned = task && (task->name == "squad" || task->name.ends_with("-classification"));
  if (kind != SentenceModelKind::None && !(mayBeTuned && storesTunedHead(directory, encoder)))
    return getNamedTask("feature-extraction", encoder);
  if (std::optional<DataSource> data =
          encoder.soleTask.empty() && !mayBeTuned ? findTrainingData(options) : std::nullopt)
    if (std::optional<std::string> implied = findImpliedTask(*data)) {
      inform(fmt::format("'{}' has labels, so the task is {}", data->file.string(), *implied));
      return getNamedTask(*implied, encoder);
    }
  if (task)
    return *task;
  throw badInput(
      "{}: architectures is '{:.80}', which names no task that Kiln compiles. To use the "
      "encoder under another head, give --task_name{}",
      config.getObject().source(), architecture,
      encoder.soleTask.empty() ? ", one of " + listTasks() : " " + encoder.soleTask);
}

} // namespace kiln
