// The examples of `run_mlm.py` and `run_clm.py`: texts cut into blocks, and the labels of a block.
#pragma once

#include "runtime/engine/Examples.h"

namespace kiln {

class Tokenizer;
struct Encoding;

/// Sequences, back to back.
class Blocks {
public:
  /// The first `limit` blocks. Each text stands in the tokenizer's template. Every thousand are
  /// joined and cut into blocks of `length` tokens, and what is left over is dropped.
  static Blocks joining(std::span<const std::string> texts, const Tokenizer &tokenizer,
                        size_t length, uint64_t limit);

  /// A block for each of the first `limit` texts that have a token, cut to `length` at most.
  static Blocks lineByLine(std::span<const std::string> texts, const Tokenizer &tokenizer,
                           size_t length, uint64_t limit);

  size_t size() const { return starts.size() - 1; }
  Sequence sequence(size_t block) const;

  /// Whether the template put this token of the block there.
  bool isSpecial(size_t block, size_t token) const { return special[starts[block] + token]; }

private:
  void append(const Encoding &encoding);
  void dropLooseTokens();

  std::vector<int32_t> ids;
  std::vector<bool> special;
  std::vector<size_t> starts = {0};
};

struct Masking {
  double probability;
  int32_t maskId;
  /// A random replacement is below this.
  uint32_t vocabularySize;
};

/// With `masking`, each token that is not special is chosen with its probability and predicts
/// itself; of those, 80% become the mask, 10% a random token, and 10% stay. Without it, each token
/// predicts the next.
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
