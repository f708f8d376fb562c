// The examples of `run_mlm.py` and `run_clm.py`: texts grouped into blocks, and their labels.
#pragma once

#include "runtime/engine/Examples.h"

namespace kiln {

class Tokenizer;
struct Encoding;

/// Token sequences, stored contiguously.
class Blocks {
public:
  /// Returns the first `limit` blocks. Each text gets the tokenizer's special tokens. Every 1,000
  /// texts are concatenated and split into blocks of `length` tokens, and the remainder is dropped.
  static Blocks concatenate(std::span<const std::string> texts, const Tokenizer &tokenizer,
                            size_t length, uint64_t limit);

  /// Returns one block for each of the first `limit` non-empty texts, truncated to `length`.
  static Blocks lineByLine(std::span<const std::string> texts, const Tokenizer &tokenizer,
                           size_t length, uint64_t limit);

  size_t size() const { return starts.size() - 1; }
  Sequence sequence(size_t block) const;

  /// Whether this token of the block is a special token that the tokenizer added.
  bool isSpecial(size_t block, size_t token) const { return special[starts[block] + token]; }

private:
  void append(const Encoding &encoding);
  void dropRemainder();

  std::vector<int32_t> ids;
  std::vector<bool> special;
  std::vector<size_t> starts = {0};
};

struct Masking {
  double probability;
  int32_t maskId;
  /// Random replacement ids are below this.
  uint32_t vocabularySize;
};

/// With `masking`, each non-special token is selected with the given probability and becomes a
/// label. Of those, 80% are replaced by the mask, 10% by a random token, and 10% stay. Without
/// `masking`, each token's label is the next token.
class LabelledBlocks final : public TrainingSet {
public:
  LabelledBlocks(Blocks blocks, std::optional<Masking> masking)
      : blocks(std::move(blocks)), masking(masking) {}

  size_t size() const override { return blocks.size(); }
  Example example(size_t index, uint64_t epoch, uint64_t seed) const override;

private:
  Blocks blocks;
  std::optional<Masking> masking;
};

} // namespace kiln
