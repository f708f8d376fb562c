// Reads the large tables of a tokenizer's JSON, several times faster than a general parser would.
#pragma once

#include "runtime/io/tokenizer/Vocabulary.h"

namespace kiln {

/// Tokens, with a score for each id if they are Unigram's.
struct Pieces {
  Vocabulary vocabulary;
  std::vector<double> scores;
};

/// The spellings of BPE's merges, in order.
struct MergeList {
  /// The left part starts at `offset`, and the right part follows it.
  struct Entry {
    uint32_t offset, leftSize, size;
  };
  std::string spellings;
  std::vector<Entry> entries;

  /// Adds the merge "left right". Fails if there is no space.
  bool addSpaced(std::string_view merge);
};

/// Reads the `"vocab"` of a tokenizer.json, `{token: id}` or `[[token, score]]`, and leaves it
/// empty in `json`, so that a general parser has little left to do. Nothing if there is no such
/// table.
std::optional<Pieces> extractPieces(std::string &json);

/// Likewise its `"merges"`: `["left right"]` or `[["left", "right"]]`.
std::optional<MergeList> extractMerges(std::string &json);

/// Reads a vocab.json: `{token: id}`.
std::optional<Vocabulary> parseVocabularyObject(std::string_view json);

} // namespace kiln
