// Byte-pair encoding, the subword model of RoBERTa and GPT-2. A word starts as characters, and
// adjacent symbols are merged in the order in which the merges were learned.
#pragma once

#include "runtime/io/tokenizer/SubwordModel.h"

#include <array>
#include <atomic>

namespace kiln {

class BpeModel final : public SubwordModel {
public:
  BpeModel(const Step &settings, Vocabulary vocabulary, const MergeList &merges);

  void tokenize(const SplitText &text, TokenList &list) const override;

private:
  struct Merge {
    int32_t left, right, merged;
  };
  struct Scratch;

  void readMerges(const Step &settings, const MergeList &list);
  size_t slotOf(int32_t left, int32_t right) const;
  /// Returns the id of the character at `begin`, with any prefix or suffix, or -1. Advances `end`
  /// past it.
  int32_t findCharacter(std::string_view word, size_t begin, size_t &end) const;
  void splitIntoSymbols(std::string_view word, Scratch &scratch) const;
  void mergeSymbols(Scratch &scratch) const;

  std::vector<Merge> merges;
  /// Open addressing, at most half full: an index into `merges` plus one, or zero.
  std::vector<uint32_t> slots;
  /// Caches, by id, whether merging the token's own text is known to give that token. Most words
  /// are single tokens, but some tokens cannot be reached by merging. Shared between threads.
  mutable std::vector<std::atomic<bool>> mergesToItself;
  /// The ids of the lowest code points, which include the byte-level alphabet, or -1.
  std::array<int32_t, 0x144> characterIds;
  /// `end_of_word_suffix`.
  std::string suffix;
  bool dropsUnknown = true, fusesUnknown, ignoresMerges;
};

} // namespace kiln
