// The table of tasks.
#include "runtime/tasks/Task.h"

#include "runtime/base/Error.h"
#include "runtime/tasks/Embedding.h"
#include "runtime/tasks/ImageClassification.h"
#include "runtime/tasks/LanguageModelling.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/QuestionAnswering.h"
#include "runtime/tasks/Speech.h"
#include "runtime/tasks/Tagging.h"
#include "runtime/tasks/TextClassification.h"

namespace kiln {

void Task::run(LoadedModel &model, const JobSource &source) { model.forward().run(source); }

TaskKind findTask(std::string_view name) {
  using enum LabelKind;
  constexpr InputKind questions = InputKind::Questions, texts = InputKind::Texts;
  const TaskKind kinds[] = {
      {"squad", createQuestionAnswering, {"start_logits", "end_logits"}, Span, questions},
      {"squad_v2", createQuestionAnswering, {"start_logits", "end_logits"}, Span, questions},
      {"text-classification",
       createTextClassification,
       {"logits"},
       Class,
       texts,
       readLabelsOfTexts},
      {"token-classification", createTagging, {"logits"}, Token, texts, readLabelsOfWords},
      {"fill-mask", createLanguageModelling, {"logits"}, Token},
      {"causal-lm", createLanguageModelling, {"logits"}, Token, texts, nullptr, true},
      {"feature-extraction", createEmbedding, {"last_hidden_state"}, None},
      {"image-classification",
       createImageClassification,
       {"logits"},
       Class,
       InputKind::Images,
       readLabelsOfImages},
      {"automatic-speech-recognition",
       createSpeechRecognition,
       {"logits"},
       None,
       InputKind::Sounds},
  };
  for (const TaskKind &kind : kinds)
    if (kind.name == name)
      return kind;
  throw badInput("this version of Kiln cannot run the artifact's task '{}'; use the version that "
                 "compiled it",
                 name);
}

void requireSuitableOutput(const LoadedModel &model, const RunOptions &options) {
  const pef::ModelT &compiled = *model.program().model;
  LabelKind labels = findTask(compiled.task).labels;
  size_t width = labels == LabelKind::Span ? 2 : classCountOf(compiled);
  if (labels != LabelKind::None && model.forward().outputWidth() != width)
    throw badInput("the output of '{}' does not suit its task; compile it again",
                   options.artifact.string());
}

} // namespace kiln
