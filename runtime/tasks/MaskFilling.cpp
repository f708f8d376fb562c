// Ranks the vocabulary as the fill-mask pipeline does.
#include "runtime/tasks/MaskFilling.h"

#include "runtime/base/Error.h"
#include "runtime/data/Row.h"
#include "runtime/tasks/LoadedModel.h"
#include "runtime/tasks/Scores.h"

#include <fmt/ranges.h>

namespace kiln {

static std::string rankTokens(const Tokenizer &tokenizer, std::span<const float> logits,
                              size_t count) {
  requireFinite(logits);
  std::vector<float> scores = sharesOf(logits);
  std::vector<std::string> predictions;
  for (size_t token : rankScores(logits, count))
    predictions.push_back(
        fmt::format(R"({{"token": {}, "token_str": {}, "score": {}}})", token,
                    quoteJson(tokenizer.decode(std::array{static_cast<int32_t>(token)})),
                    floatJson(scores[token])));
  return fmt::format("[{}]", fmt::join(predictions, ", "));
}

Request fillMasks(const LoadedModel &model, Sequence sequence, size_t count) {
  int32_t mask = *model.tokenizer().maskId();
  for (int32_t token = 0; token < std::ssize(sequence.ids); ++token)
    if (sequence.ids[token] == mask)
      sequence.wanted.push_back(token);
  if (sequence.wanted.empty())
    throw badInput("the text has no {}{}", model.tokenizer().spelling(mask),
                   sequence.ids.size() < model.maxSeqLength()
                       ? ""
                       : fmt::format(" in its first {} tokens", sequence.ids.size()));

  auto answer = [&model, count](Outputs outputs) {
    size_t width = model.forward().outputWidth();
    std::vector<std::string> masks;
    for (std::span<const float> rest = outputs.front(); !rest.empty(); rest = rest.subspan(width))
      masks.push_back(rankTokens(model.tokenizer(), rest.first(width), count));
    return R"("predictions": )" +
           (masks.size() == 1 ? masks.front() : fmt::format("[{}]", fmt::join(masks, ", ")));
  };
  return {{std::move(sequence)}, answer};
}

} // namespace kiln
