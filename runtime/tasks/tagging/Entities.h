// Turns the logits of a text's tokens into entities, as the token-classification pipeline does.
#pragma once

#include "runtime/io/tokenizer/Tokenizer.h"

namespace kiln {

/// None keeps each token separate, and Simple groups adjacent tokens by their tags. The others
/// first give each word one tag, from its first token, its mean scores or its highest-scoring
/// token.
enum class Aggregation { None, Simple, First, Average, Max };

struct Entity {
  /// Without the B- or I- prefix, unless the aggregation is None.
  std::string tag;
  float score = 0;
  std::string word;
  /// Code points of the text.
  uint32_t begin = 0, end = 0;
  /// The index of the entity's first token in the sequence.
  size_t index = 0;
};

/// The result includes entities tagged "O". `logits` has one row per token and one column per tag.
std::vector<Entity> findEntities(const Tokenizer &tokenizer, std::string_view text,
                                 std::span<const Token> tokens, std::span<const float> logits,
                                 std::span<const std::string> tags, Aggregation aggregation);

} // namespace kiln
