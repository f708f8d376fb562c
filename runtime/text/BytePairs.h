// Byte-level BPE, the subword model of RoBERTa and Whisper: a word starts as bytes, and neighbours
// merge in the order in which the merges were learnt.
#pragma once

#include "runtime/text/SubwordModel.h"

#include <array>

namespace kiln {

/// The merges in order, as ids.
struct Merge {
  int32_t left, right, merged;
};

class BytePairs final : public SubwordModel {
public:
  /// With `addsPrefixSpace`, the first word is spelt as any other is.
  BytePairs(Vocabulary vocabulary, std::vector<Merge> merges, bool addsPrefixSpace);

  void tokenize(std::string_view text, std::span<const uint32_t> origins,
                TokenList &list) const override;
  std::string join(std::span<const std::string> spellings) const override;

private:
  struct Scratch;

  size_t slotOf(int32_t left, int32_t right) const;
  void mergeSymbols(Scratch &scratch) const;
  void appendWords(std::string_view text, std::span<const uint32_t> origins, TokenList &list) const;

  std::vector<Merge> merges;
  /// Open addressing, at most half full: an index into `merges` plus one, or zero.
  std::vector<uint32_t> slots;
  /// -1 for a byte that the vocabulary lacks, which is dropped.
  std::array<int32_t, 256> byteIds;
  bool addsPrefixSpace;
};

} // namespace kiln
