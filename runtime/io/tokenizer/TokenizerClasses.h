// The tokenizer classes of `transformers` that Kiln follows, and the stages that each builds.
#pragma once

#include "runtime/io/tokenizer/TokenizerDescription.h"

namespace kiln {

struct TokenizerClass {
  /// A spelling, or the key of a special token in the config.
  struct FirstPiece {
    std::string_view name;
    double score = 0;
  };

  /// Null for a class that Kiln does not follow.
  static const TokenizerClass *find(std::string_view name);

  /// Its names without "Fast", with a space around each.
  std::string_view names;
  /// Its key table in keys/tokenizers.json.
  std::string_view table;
  /// The type of its model. Empty if it takes the stages from tokenizer.json.
  std::string_view modelType;
  /// The defaults of its arguments.
  Json (*defaults)();
  /// Sets every stage but the post-processor.
  void (*describeStages)(const TokenizerConfig &, TokenizerDescription &);
  /// The post-processor, once the added tokens have their ids.
  Json (*describeTemplate)(const TokenizerConfig &, const TokenizerDescription &);
  /// A mask token that is given as a plain string takes the space before it.
  bool maskStripsLeft = false;
  /// For a class that reads a SentencePiece file: the tokens that take the place of the file's
  /// first `replacedPieces`.
  std::span<const FirstPiece> firstPieces;
  size_t replacedPieces = 0;
};

/// The name without a final "Fast".
std::string_view withoutFast(std::string_view className);

/// Whether `name` is one of `names`, which has a space around each.
bool isAmong(std::string_view name, std::string_view names);

} // namespace kiln
