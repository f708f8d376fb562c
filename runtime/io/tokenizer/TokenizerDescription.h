// A tokenizer as `AutoTokenizer` would configure it: its stages in the format of tokenizer.json,
// and its other settings.
#pragma once

#include "runtime/io/tokenizer/TokenizerConfig.h"

namespace kiln {

struct TokenizerDescription {
  /// The vocabulary and merges of `model`, and the path that names all the stages in errors.
  VocabularyFile vocabulary;
  Json normalizer, preTokenizer, model, postProcessor, decoder;
  /// The pre-tokenizer for text that is already split into words, if it differs.
  Json wordPreTokenizer;
  /// The added tokens of tokenizer.json, if its stages are used.
  Json storedTokens;
  AddedVocabulary added;

  std::optional<std::string> maskToken, unknownToken, endToken;
  Side truncationSide = Side::Right, paddingSide = Side::Right;
  bool hasTypes = false, splitsSpecialTokens = false;
  /// `clean_up_tokenization_spaces`.
  bool cleansUpSpaces = false;
};

/// Most classes of `transformers` take only the vocabulary from tokenizer.json, and build their
/// own stages from the config. The generic class takes the stages as they are written.
TokenizerDescription describeTokenizer(const TokenizerSource &source,
                                       const TokenizerOverrides &overrides);

} // namespace kiln
