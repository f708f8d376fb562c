// The tokenizer classes of `transformers` that Kiln supports, and the pipeline that each builds.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/tokenizer/TokenizerDescription.h"

namespace kiln {

struct TokenizerClass {
  /// A literal token, or the config key of a special token.
  struct FirstPiece {
    std::string_view name;
    double score = 0;
  };

  /// What the class does to the flags of its special tokens.
  enum class TokenFlags : uint8_t {
    AsGiven,
    /// A mask token that is given as a plain string gets `lstrip`.
    MaskStripsLeft,
    /// They lose `lstrip`, `rstrip`, `single_word` and `normalized`.
    Cleared
  };

  /// Returns null for a class that Kiln does not support.
  static const TokenizerClass *find(std::string_view name);

  /// Its names without "Fast", each with a space before and after it.
  std::string_view names;
  /// Its key table in keys/tokenizers.json.
  std::string_view table;
  /// The type of its model. Empty if it takes the stages from tokenizer.json.
  std::string_view modelType;
  /// The file that must hold its vocabulary if tokenizer.json does not.
  std::string_view vocabularyFile;
  /// The defaults of its arguments.
  Json (*defaults)();
  /// Sets every stage but the post-processor.
  void (*describeStages)(const TokenizerConfig &, TokenizerDescription &);
  /// Builds the post-processor. It runs after the added tokens have their ids.
  Json (*describeTemplate)(const TokenizerConfig &, const TokenizerDescription &);
  TokenFlags tokenFlags = TokenFlags::AsGiven;
  /// For a model that was trained with fairseq, these tokens replace the first `replacedPieces`
  /// pieces of its SentencePiece file, and the mask token follows the last piece.
  std::span<const FirstPiece> firstPieces;
  size_t replacedPieces = 0;
};

/// The name without a final "Fast".
std::string_view withoutFast(std::string_view className);

/// Whether `name` is one of `names`, which has a space around each.
bool isAmong(std::string_view name, std::string_view names);

/// Chooses a tokenizer's class as `AutoTokenizer` does.
/// `named` is the class in tokenizer_config.json, or null. `modelConfig` is config.json, or an
/// empty object. Returns null if the model type implies a class that Kiln does not know.
Json chooseTokenizerClass(const Json &named, const Json &modelConfig);

} // namespace kiln
