// Ranks the vocabulary as the fill-mask pipeline does.
#include "runtime/tasks/lm/MaskFilling.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/TaskModel.h"

#include <fmt/ranges.h>

namespace kiln {

/// A target that is not in the vocabulary is replaced by its first token.
static int32_t findTarget(const Tokenizer &tokenizer, const std::string &target) {
  if (std::optional<int32_t> id = tokenizer.tokenToId(target))
    return *id;
  std::vector<Token> tokens = tokenizer.tokenize(target);
  if (tokens.empty())
    throw badInput("the target {:.80} has no token", quoteJson(target));
  warn(fmt::format("the target {:.80} is not in the vocabulary, so {} is used instead",
                   quoteJson(target), quoteJson(tokenizer.idToToken(tokens.front().id))));
  return tokens.front().id;
}

MaskFiller::MaskFiller(const TaskModel &model, const RunOptions &options)
    : model(model), count(options.topK.value_or(5)), returnsSequences(options.pipeline.isOn) {
  for (const std::string &target : options.pipeline.targets)
    if (int32_t id = findTarget(model.tokenizer(), target); std::ranges::count(targets, id) == 0)
      targets.push_back(id);
}

std::string MaskFiller::rankTokens(std::span<const float> logits, const Sequence &sequence,
                                   size_t mask) const {
  requireFinite(logits);
  std::vector<float> scores = softmax(logits), ofTargets(targets.size());
  std::ranges::transform(targets, ofTargets.begin(), [&](int32_t id) { return logits[id]; });
  std::vector<int32_t> filled = sequence.ids;
  std::vector<std::string> predictions;
  for (size_t index : rankScores(targets.empty() ? logits : std::span(ofTargets), count)) {
    int32_t token = targets.empty() ? static_cast<int32_t>(index) : targets[index];
    std::string fields = fmt::format(R"("token": {}, "token_str": {}, "score": {})", token,
                                     quoteJson(model.tokenizer().decode(std::array{token})),
                                     floatJson(scores[token]));
    filled[sequence.wanted[mask]] = token;
    // With several masks, special tokens are kept so that the other masks stay in the text.
    bool skipsSpecial = sequence.wanted.size() == 1;
    if (returnsSequences)
      fields += R"(, "sequence": )" + quoteJson(model.tokenizer().decode(filled, skipsSpecial));
    predictions.push_back("{" + fields + "}");
  }
  return fmt::format("[{}]", fmt::join(predictions, ", "));
}

Request MaskFiller::makeRequest(Sequence sequence) const {
  int32_t mask = *model.tokenizer().maskId();
  for (int32_t token = 0; token < std::ssize(sequence.ids); ++token)
    if (sequence.ids[token] == mask)
      sequence.wanted.push_back(token);
  if (sequence.wanted.empty())
    throw badInput(
        "the text has no {}{}", model.tokenizer().idToToken(mask),
        sequence.ids.size() < model.maxSeqLength()
            ? ""
            : fmt::format(" in its {} {} tokens",
                          model.tokenizer().truncationSide() == Side::Right ? "first" : "last",
                          sequence.ids.size()));

  auto answer = [this, sequence](Outputs outputs) {
    size_t width = model.forward().outputWidth();
    std::vector<std::string> masks;
    for (std::span<const float> rest = outputs.front(); !rest.empty(); rest = rest.subspan(width))
      masks.push_back(rankTokens(rest.first(width), sequence, masks.size()));
    return R"("predictions": )" +
           (masks.size() == 1 ? masks.front() : fmt::format("[{}]", fmt::join(masks, ", ")));
  };
  return {{std::move(sequence)}, answer};
}

} // namespace kiln
