// Turns the logits of a text's tokens into entities, as the token-classification pipeline does.
#pragma once

#include "runtime/io/tokenizer/Tokenizer.h"

namespace kiln {

/// None leaves each token apart, and Simple joins neighbours by their tags. The others first give
/// each word one tag: its first token's, that of its mean scores, or its surest token's.
enum class Aggregation { None, Simple, First, Average, Max };

struct Entity {
  /// Without its B- or I-, unless tokens are left apart.
  std::string tag;
  float score = 0;
  std::string word;
  /// Code points of the text.
  uint32_t begin = 0, end = 0;
  /// Of its first token in the sequence.
  size_t index = 0;
};

/// Also those whose tag is "O". `logits` has a row for each token, with a value for each tag.
std::vector<Entity> findEntities(const Tokenizer &tokenizer, std::string_view text,
                                 std::span<const Token> tokens, std::span<const float> logits,
                                 std::span<const std::string> tags, Aggregation aggregation);

} // namespace kiln
