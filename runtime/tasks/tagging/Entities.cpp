// Joins tokens into words, tags the words, and joins those into entities.
#include "runtime/tasks/tagging/Entities.h"

#include "runtime/io/tokenizer/Utf8.h"
#include "runtime/tasks/Scores.h"

namespace kiln {
namespace {

/// Adjacent tokens that get one tag.
struct TaggedPiece {
  size_t index;
  uint32_t begin, end;
  std::vector<std::string> tokenStrings;
  /// For each token, the probability of each tag.
  std::vector<std::vector<float>> probabilities;
};

/// If the tokenizer has no continuation prefix, a token continues a word unless it starts at a
/// space.
bool continuesWord(const Tokenizer &tokenizer, std::string_view text, const Token &token,
                   std::string_view spelling) {
  if (tokenizer.hasContinuingSubwordPrefix())
    return countCodePoints(spelling) != token.end - token.begin;
  return token.begin > 0 &&
         sliceCodePoints(text, token.begin - 1, token.begin + 1).find(' ') == std::string::npos;
}

std::vector<TaggedPiece> cutIntoPieces(const Tokenizer &tokenizer, std::string_view text,
                                       std::span<const Token> tokens, std::span<const float> logits,
                                       bool joinsWords) {
  size_t width = logits.size() / tokens.size();
  std::vector<TaggedPiece> pieces;
  for (size_t index = 0; index < tokens.size(); ++index) {
    const Token &token = tokens[index];
    if (token.word < 0)
      continue;
    bool isUnknown = token.id == tokenizer.unknownId();
    std::string spelling = isUnknown ? std::string(sliceCodePoints(text, token.begin, token.end))
                                     : tokenizer.idToToken(token.id);
    if (!joinsWords || pieces.empty() || isUnknown ||
        !continuesWord(tokenizer, text, token, spelling))
      pieces.push_back({index, token.begin});
    pieces.back().end = token.end;
    pieces.back().tokenStrings.push_back(std::move(spelling));
    pieces.back().probabilities.push_back(softmax(logits.subspan(index * width, width)));
  }
  return pieces;
}

std::vector<float> combineProbabilities(const TaggedPiece &piece, Aggregation aggregation) {
  if (aggregation == Aggregation::Max)
    return std::ranges::max(piece.probabilities, {},
                            [](auto &own) { return std::ranges::max(own); });
  if (aggregation != Aggregation::Average)
    return piece.probabilities.front();
  std::vector<float> mean(piece.probabilities.front().size());
  for (const std::vector<float> &probabilities : piece.probabilities)
    for (size_t tag = 0; tag < mean.size(); ++tag)
      mean[tag] += probabilities[tag] / static_cast<float>(piece.probabilities.size());
  return mean;
}

std::string_view withoutPrefix(std::string_view tag) {
  return tag.starts_with("B-") || tag.starts_with("I-") ? tag.substr(2) : tag;
}

/// `ungrouped` has an entity for each piece.
std::vector<Entity> groupEntities(const Tokenizer &tokenizer, std::span<const TaggedPiece> pieces,
                                  std::span<const Entity> ungrouped) {
  std::vector<Entity> entities;
  for (size_t first = 0, end = 0; first < ungrouped.size(); first = end) {
    Entity &entity = entities.emplace_back(ungrouped[first]);
    std::vector<std::string> tokenStrings;
    double sum = 0;
    do {
      tokenStrings.insert(tokenStrings.end(), pieces[end].tokenStrings.begin(),
                          pieces[end].tokenStrings.end());
      sum += ungrouped[end].score;
      entity.end = ungrouped[end++].end;
    } while (end < ungrouped.size() && !ungrouped[end].tag.starts_with("B-") &&
             withoutPrefix(ungrouped[end].tag) == withoutPrefix(entity.tag));
    entity.tag.erase(0, entity.tag.find('-') + 1);
    entity.score = static_cast<float>(sum / static_cast<double>(end - first));
    entity.word = tokenizer.join(tokenStrings);
  }
  return entities;
}

} // namespace

std::vector<Entity> findEntities(const Tokenizer &tokenizer, std::string_view text,
                                 std::span<const Token> tokens, std::span<const float> logits,
                                 std::span<const std::string> tags, Aggregation aggregation) {
  requireFinite(logits);
  bool joinsWords = aggregation != Aggregation::None && aggregation != Aggregation::Simple;
  std::vector<TaggedPiece> pieces = cutIntoPieces(tokenizer, text, tokens, logits, joinsWords);
  std::vector<Entity> entities;
  for (const TaggedPiece &piece : pieces) {
    std::vector<float> probabilities = combineProbabilities(piece, aggregation);
    size_t best = indexOfBest(probabilities);
    entities.push_back({tags[best], probabilities[best], piece.tokenStrings.front(), piece.begin,
                        piece.end, piece.index});
  }
  if (aggregation != Aggregation::None)
    entities = groupEntities(tokenizer, pieces, entities);
  return entities;
}

} // namespace kiln
