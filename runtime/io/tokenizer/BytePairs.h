// BPE, the subword model of RoBERTa and GPT-2: a word starts as characters, and neighbours merge in
// the order in which the merges were learnt.
#pragma once

#include "runtime/io/tokenizer/SubwordModel.h"

#include <array>
#include <atomic>

namespace kiln {

class BytePairs final : public SubwordModel {
public:
  BytePairs(const Step &settings, Vocabulary vocabulary, const MergeList &merges);

  void tokenize(const SplitText &text, TokenList &list) const override;

private:
  struct Merge {
    int32_t left, right, merged;
  };
  struct Scratch;

  void readMerges(const Step &settings, const MergeList &list);
  size_t slotOf(int32_t left, int32_t right) const;
  /// The id of the character at `begin` with its affixes, or -1. `end` moves past it.
  int32_t findCharacter(std::string_view word, size_t begin, size_t &end) const;
  void spellWord(std::string_view word, Scratch &scratch) const;
  void mergeSymbols(Scratch &scratch) const;

  std::vector<Merge> merges;
  /// Open addressing, at most half full: an index into `merges` plus one, or zero.
  std::vector<uint32_t> slots;
  /// By id, whether the token's spelling has been seen to merge into that token. Most words are
  /// such spellings, but some tokens cannot be reached by merging. Threads share this.
  mutable std::vector<std::atomic<bool>> mergesToItself;
  /// The ids of the first code points, which hold the byte-level alphabet, or -1.
  std::array<int32_t, 0x144> characterIds;
  /// What the spelling of a word's last token ends with.
  std::string suffix;
  bool dropsUnknown = true, fusesUnknown, ignoresMerges;
};

} // namespace kiln
