// The table of tasks.
#include "runtime/tasks/Task.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/TaskModel.h"

namespace kiln {

Request markTruncation(Request request) {
  if (request.isTruncated() && request.answer)
    request.answer = [answer = std::move(request.answer)](Outputs outputs) {
      return answer(outputs) + R"(, "truncated": true)";
    };
  return request;
}

Request Task::prepareRow(const nlohmann::json &row, std::string_view where) {
  bool mayTruncate = switchOf(row, "truncate").value_or(true);
  Request request = prepare(row, where);
  if (request.isTruncated() && !mayTruncate)
    throw badInput("the text has more than the limit of {} tokens, and `truncate` is false",
                   request.sequences.front().ids.size());
  return markTruncation(std::move(request));
}

void Task::run(TaskModel &model, const JobSource &source, const UrgentJobs &urgent) {
  model.forward().run(source, urgent);
}

TaskKind findTask(std::string_view name) {
  if (name.empty())
    throw badInput("the artifact was imported from PyTorch and has no task, so it takes only named "
                   "tensors; give them to `kiln run --input_tensors`, or call the model in Python");
  using enum InputKind;
  const TaskKind kinds[] = {
      {"squad", createQuestionAnswering, Questions},
      {"squad_v2", createQuestionAnswering, Questions},
      {"text-classification", createTextClassification, ClassifiedTexts, readLabelsOfTexts},
      {"zero-shot-classification", createTextClassification, ClassifiedTexts, readLabelsOfTexts},
      {"token-classification", createTagging, Texts, readLabelsOfWords},
      {"fill-mask", createLanguageModelling, Texts},
      {"causal-lm", createLanguageModelling, Texts},
      {"feature-extraction", createEmbedding, EmbeddedTexts},
      {"sparse-embedding", createSparseEmbedding, EmbeddedTexts},
      {"multi-vector", createMultiVector, EmbeddedTexts},
      {"image-classification", createImageClassification, Images, readLabelsOfImages},
      {"image-feature-extraction", createImageEmbedding, EmbeddedImages},
      {"automatic-speech-recognition", createSpeechRecognition, Audio},
  };
  for (const TaskKind &kind : kinds)
    if (kind.name == name)
      return kind;
  throw badInput("this version of Kiln cannot run the artifact's task '{}'; use the version that "
                 "compiled it",
                 name);
}

} // namespace kiln
