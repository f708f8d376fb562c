// The large tables of a tokenizer's JSON have their own parser, which is several times faster than
// a general one.
#pragma once

#include "runtime/io/tokenizer/Vocabulary.h"

namespace kiln {

/// A vocabulary, with a score for each id if the model is Unigram.
struct Pieces {
  Vocabulary vocabulary;
  std::vector<double> scores;
};

/// BPE's merges as pairs of strings, in priority order.
struct MergeList {
  /// The left part starts at `offset`, and the right part follows it.
  struct Entry {
    uint32_t offset, leftSize, size;
  };
  std::string tokenTexts;
  std::vector<Entry> entries;

  /// Adds a merge written as "left right". Returns false if it has no space.
  bool addSpaced(std::string_view merge);
};

/// Parses the `"vocab"` of a tokenizer.json, `{token: id}` or `[[token, score]]`, and empties it in
/// `json`, so that the general parser has little left to do. Returns nullopt if there is no such
/// table.
std::optional<Pieces> extractPieces(std::string &json);

/// The same for `"merges"`: `["left right"]` or `[["left", "right"]]`.
std::optional<MergeList> extractMerges(std::string &json);

/// Reads a vocab.json: `{token: id}`.
std::optional<Vocabulary> parseVocabularyObject(std::string_view json);

} // namespace kiln
