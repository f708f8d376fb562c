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
  std::vector<std::string> spellings;
  /// For each token, the probability of each tag.
  std::vector<std::vector<float>> shares;
};

/// If the tokenizer has no continuation prefix, a token continues a word unless it starts at a
/// space.
bool continuesWord(const Tokenizer &tokenizer, std::string_view text, const Token &token,
                   std::string_view spelling) {
  if (tokenizer.marksContinuations())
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
                                     : tokenizer.spelling(token.id);
    if (!joinsWords || pieces.empty() || isUnknown ||
        !continuesWord(tokenizer, text, token, spelling))
      pieces.push_back({index, token.begin});
    pieces.back().end = token.end;
    pieces.back().spellings.push_back(std::move(spelling));
    pieces.back().shares.push_back(sharesOf(logits.subspan(index * width, width)));
  }
  return pieces;
}

std::vector<float> combineShares(const TaggedPiece &piece, Aggregation aggregation) {
  if (aggregation == Aggregation::Max)
    return std::ranges::max(piece.shares, {}, [](auto &own) { return std::ranges::max(own); });
  if (aggregation != Aggregation::Average)
    return piece.shares.front();
  std::vector<float> mean(piece.shares.front().size());
  for (const std::vector<float> &shares : piece.shares)
    for (size_t tag = 0; tag < mean.size(); ++tag)
      mean[tag] += shares[tag] / static_cast<float>(piece.shares.size());
  return mean;
}

std::string_view withoutPrefix(std::string_view tag) {
  return tag.starts_with("B-") || tag.starts_with("I-") ? tag.substr(2) : tag;
}

/// `apart` has an entity for each piece.
std::vector<Entity> joinNeighbours(const Tokenizer &tokenizer, std::span<const TaggedPiece> pieces,
                                   std::span<const Entity> apart) {
  std::vector<Entity> entities;
  for (size_t first = 0, end = 0; first < apart.size(); first = end) {
    Entity &entity = entities.emplace_back(apart[first]);
    std::vector<std::string> spellings;
    double sum = 0;
    do {
      spellings.insert(spellings.end(), pieces[end].spellings.begin(), pieces[end].spellings.end());
      sum += apart[end].score;
      entity.end = apart[end++].end;
    } while (end < apart.size() && !apart[end].tag.starts_with("B-") &&
             withoutPrefix(apart[end].tag) == withoutPrefix(entity.tag));
    entity.tag.erase(0, entity.tag.find('-') + 1);
    entity.score = static_cast<float>(sum / static_cast<double>(end - first));
    entity.word = tokenizer.join(spellings);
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
    std::vector<float> shares = combineShares(piece, aggregation);
    size_t best = indexOfBest(shares);
    entities.push_back(
        {tags[best], shares[best], piece.spellings.front(), piece.begin, piece.end, piece.index});
  }
  if (aggregation != Aggregation::None)
    entities = joinNeighbours(tokenizer, pieces, entities);
  return entities;
}

} // namespace kiln
