// The table of tasks. Without --task_name, only a class of `transformers` itself names a task: any
// other class may compute anything.
#include "compiler/frontend/Tasks.h"

#include "runtime/io/model/MultiVectorSettings.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/io/model/StoredTensors.h"

namespace kiln {

// An architecture gets the first task whose suffix it has.
static constexpr CompiledTask tasks[] = {
    {"squad", "ForQuestionAnswering", defineQuestionAnswering},
    {"squad_v2", "ForQuestionAnswering", defineQuestionAnswering},
    {"text-classification", "ForSequenceClassification", defineTextClassifier, LabelUnit::Text},
    {"zero-shot-classification", "ForSequenceClassification", defineTextClassifier,
     LabelUnit::Text},
    {"token-classification", "ForTokenClassification", defineTokenClassifier, LabelUnit::Word},
    {"fill-mask", "ForMaskedLM", defineMaskedLm},
    {"causal-lm", "", defineCausalLm},
    {"feature-extraction", "Model", defineEmbedder},
    {sparseTask, "ForMaskedLM", defineSparseEmbedder},
    {multiVectorTask, "Model", defineMultiVectorEmbedder},
    {"image-classification", "", defineImageClassifier, LabelUnit::Image, false},
    {"image-feature-extraction", "Model", defineImageEmbedder, LabelUnit::None, false},
    {"automatic-speech-recognition", "", defineRecognizer, LabelUnit::None, false},
};

std::string CompiledTask::getSuffix(const Encoder &encoder) const {
  if (!readsText && suffix.empty())
    return encoder.soleSuffix;
  return suffix.empty() ? encoder.causalSuffix : suffix.str();
}

static std::string listTasks() {
  return llvm::join(llvm::map_range(tasks, std::mem_fn(&CompiledTask::name)), ", ");
}

static bool hasHead(const Encoder &encoder, const CompiledTask &task) {
  if (task.define == defineQuestionAnswering)
    return encoder.scoreSpans != nullptr;
  if (task.define == defineTokenClassifier)
    return encoder.classifyTokens != nullptr;
  return task.suffix != "ForMaskedLM" || !encoder.isDecoder;
}

const CompiledTask &getNamedTask(const std::string &name, const Encoder &encoder) {
  bool readsImages = encoder.soleTask == "image-classification";
  if (!encoder.soleTask.empty() && name != encoder.soleTask &&
      !(readsImages && name == "image-feature-extraction"))
    throw badInput("--task_name is {}, but Kiln compiles only {}{} for {}", name, encoder.soleTask,
                   readsImages ? " and image-feature-extraction" : "", encoder.className);
  const CompiledTask *task = std::ranges::find(tasks, name, &CompiledTask::name);
  if (task == std::end(tasks))
    throw badInput("--task_name {} is not supported. Kiln compiles {}", name, listTasks());
  if (!task->readsText && encoder.soleTask.empty())
    throw badInput("--task_name is {}, but {} reads text", name, encoder.className);
  if (!hasHead(encoder, *task))
    throw badInput("the task is {}, but `transformers` has no {}{}. Give another --task_name", name,
                   encoder.className, task->suffix.str());
  return *task;
}

/// Null if the end of a class's name, such as "ForCTC", names no task of this family.
static const CompiledTask *findTaskOfSuffix(llvm::StringRef suffix, const Encoder &encoder) {
  // A pretrained image encoder is normally fine-tuned as a classifier, so that is its task.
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
    return one.readsText && hasHead(encoder, one) && one.getSuffix(encoder) == suffix;
  });
  return task == std::end(tasks) ? nullptr : task;
}

/// sentence-transformers saves a bare encoder, but its config may still name the head of the
/// original model. If the directory or its adapter holds that head's weights, it was fine-tuned
/// afterwards.
static bool storesTunedHead(const ModelDirectory &directory, const Encoder &encoder) {
  StoredTensors stored(directory, encoder.describeNames());
  return llvm::any_of(
      std::array{"classifier.weight", "classifier.out_proj.weight", "qa_outputs.weight",
                 "score.weight"},
      [&](const char *name) { return stored.find(pef::ParameterT{.name = name}).entry.tensor; });
}

/// Whether the task's head is learnt from labelled data. `task` may be null.
static bool isSupervised(const CompiledTask *task) {
  return task && (task->name == "squad" || task->labelUnit != LabelUnit::None);
}

bool isPretrainedOnly(const Backbone &backbone) {
  return backbone.encoder.soleTask.empty() &&
         !isSupervised(findTaskOfSuffix(backbone.classSuffix, backbone.encoder)) &&
         getSentenceModelKind(backbone.config.getDirectory()) == SentenceModelKind::None;
}

const CompiledTask &getSavedTask(Backbone &backbone) {
  Config &config = backbone.config;
  const Encoder &encoder = backbone.encoder;
  const CompiledTask *task = findTaskOfSuffix(backbone.classSuffix, encoder);
  const ModelDirectory &directory = config.getDirectory();
  SentenceModelKind kind = getSentenceModelKind(directory);
  if (kind == SentenceModelKind::CrossEncoder)
    return getNamedTask("text-classification", encoder);
  if (kind == SentenceModelKind::SparseEncoder)
    return getNamedTask(sparseTask, encoder);
  if (kind == SentenceModelKind::MultiVectorEncoder || isStanfordColbert(directory))
    return getNamedTask(multiVectorTask, encoder);
  if (kind != SentenceModelKind::None &&
      !(isSupervised(task) && storesTunedHead(directory, encoder)))
    return getNamedTask("feature-extraction", encoder);
  if (task)
    return *task;
  throw badInput(
      "{}: architectures is '{:.80}', which names no task that Kiln compiles. To use the "
      "encoder under another head, give --task_name{}",
      config.getObject().source(), config.getArchitecture(),
      encoder.soleTask.empty() ? ", one of " + listTasks() : " " + encoder.soleTask);
}

void refuseFlagOfOtherTask(llvm::StringRef flag, llvm::StringRef owner, const CompiledTask &task) {
  throw badInput("{} is for {}, and the task is {}. Drop the flag, or give --task_name", flag.str(),
                 owner.str(), task.name.str());
}

} // namespace kiln
