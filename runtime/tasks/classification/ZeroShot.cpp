// Follows the ZeroShotClassificationPipeline of `transformers`.
#include "runtime/tasks/classification/ZeroShot.h"

#include "runtime/base/Json.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"

#include <fmt/ranges.h>

namespace kiln {

ZeroShot::ZeroShot(const TaskModel &model, const RunOptions &options)
    : required(model.description().task == zeroShotTask || options.taskName == zeroShotTask),
      hasPrompt(!choosePrompt(model, options).empty()), topK(options.topK) {
  const std::vector<std::string> &names = model.classes().names;
  if (names.empty())
    throw badInput("the artifact's classifier has no labels; compile it again");
  auto found = std::ranges::find_if(
      names, [](const std::string &name) { return sameName(name.substr(0, 6), "entail"); });
  hasEntailment = found != names.end();
  entailment = hasEntailment ? found - names.begin() : names.size() - 1;
  contradiction = entailment == 0 ? names.size() - 1 : 0;
  if (required && !hasEntailment)
    warn(fmt::format("no label of the model starts with 'entail', so the last, '{:.80}', is taken "
                     "to mean entailment",
                     names.back()));
}

bool ZeroShot::isAskedBy(const Json &row) {
  return std::ranges::any_of(std::array{"candidate_labels", "hypothesis_template", "multi_label"},
                             [&](const char *field) { return hasField(row, field); });
}

/// A list, or one text with commas between the labels.
static std::vector<std::string> readCandidates(const Json &row) {
  constexpr const char *field = "candidate_labels";
  // Each is a sequence, and all of them are held at once.
  constexpr size_t maxCandidates = 4096;
  std::optional<std::vector<std::string>> labels = listOfCell(fieldOf(row, field), field);
  if (!labels) {
    labels.emplace();
    std::string_view rest = textOf(row, field);
    for (size_t end = 0; end != std::string_view::npos; rest.remove_prefix(end + 1)) {
      end = rest.find(',');
      if (std::string_view label = trimmed(rest.substr(0, end)); !label.empty())
        labels->emplace_back(label);
    }
  }
  if (labels->empty() || labels->size() > maxCandidates)
    throw badInput("`{}` has {} labels, but takes 1 to {}", field, labels->size(), maxCandidates);
  return std::move(*labels);
}

/// Fills the template as Python's `str.format` does.
static std::string formatHypothesis(std::string_view pattern, std::string_view label) {
  std::string text;
  size_t automatic = 0, numbered = 0;
  bool isValid = true;
  for (std::string_view rest = pattern; !rest.empty();) {
    size_t size = 1;
    if (rest.starts_with("{}") || rest.starts_with("{0}")) {
      size = rest.find('}') + 1;
      ++(size == 2 ? automatic : numbered);
      text += label;
    } else {
      text += rest.front();
      size = rest.starts_with("{{") || rest.starts_with("}}") ? 2 : 1;
      isValid &= size == 2 || (rest.front() != '{' && rest.front() != '}');
    }
    rest.remove_prefix(size);
  }
  constexpr size_t maxRepeats = 16;
  if (!isValid ||
      (automatic == 0 ? numbered == 0 || numbered > maxRepeats : automatic + numbered > 1))
    throw badInput("`hypothesis_template` is '{:.80}', but needs one {{}} where the label goes, "
                   "and any other brace doubled",
                   pattern);
  return text;
}

Request ZeroShot::prepare(const Json &row, TextEncoder &encoder) const {
  std::vector<std::string> labels = readCandidates(row);
  if (!required && !hasEntailment)
    throw badInput("the row has `candidate_labels`, but the classifier has no label that starts "
                   "with 'entail'; use a model that was trained for natural language inference");
  rejectFields(row, {"prompt_name", "truncation_direction", "max_length"},
               "zero-shot classification");
  const std::string &text = textOf(row, "text");
  if (text.empty() || !pairOf(row).empty() || hasPrompt)
    throw badInput("zero-shot classification takes one `text` that is not empty, with no "
                   "`text_pair` and no prompt");
  std::string pattern = hasField(row, "hypothesis_template") ? textOf(row, "hypothesis_template")
                                                             : "This example is {}.";
  bool areIndependent = switchOf(row, "multi_label").value_or(false) || labels.size() == 1;
  std::vector<std::string> hypotheses;
  hypotheses.reserve(labels.size());
  for (const std::string &label : labels)
    hypotheses.push_back(formatHypothesis(pattern, label));

  auto answer = [this, labels = std::move(labels), areIndependent](Outputs logits) {
    std::vector<float> scores = scoresOf(logits, areIndependent), ranked;
    std::vector<std::string> names;
    for (size_t index : rankScores(scores, topK.value_or(scores.size()))) {
      names.push_back(quoteJson(labels[index]));
      ranked.push_back(scores[index]);
    }
    return fmt::format(R"("labels": [{}], "scores": {})", fmt::join(names, ", "),
                       floatsJson(ranked));
  };
  return {encoder.encodeWithEach(text, hypotheses), std::move(answer)};
}

std::vector<float> ZeroShot::scoresOf(Outputs logits, bool areIndependent) const {
  std::vector<float> scores;
  for (const std::vector<float> &own : logits) {
    requireFinite(own);
    scores.push_back(areIndependent ? softmax(std::array{own[contradiction], own[entailment]})[1]
                                    : own[entailment]);
  }
  return areIndependent ? scores : softmax(scores);
}

} // namespace kiln
