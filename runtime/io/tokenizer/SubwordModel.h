// The stage of a tokenizer that cuts each word into the tokens of a vocabulary.
#pragma once

#include "runtime/io/tokenizer/JsonTables.h"
#include "runtime/io/tokenizer/PreTokenizer.h"
#include "runtime/io/tokenizer/Tokenizer.h"

namespace kiln {

/// The tokens of one text so far.
struct TokenList {
  std::vector<Token> tokens;
  /// The number of words that are complete.
  int32_t words = 0;
  /// Where the post-processor needs the spaces of each token's spelling, the spellings.
  const Vocabulary *spellings = nullptr;

  /// Adds a token to the current word. Unless `isSpelt`, its spelling is the text itself.
  void add(int32_t id, const AlignedText &text, ByteRange range, bool isSpelt = true) {
    tokens.push_back({id, text.origins[range.begin], text.origins[range.end - 1] + 1, words});
    if (spellings)
      countSpaces(isSpelt ? spellings->spellingOf(id) : text.view(range));
  }

  /// For the last token.
  void countSpaces(std::string_view spelling);
};

class SubwordModel {
public:
  /// `merges` is for BPE alone.
  static std::unique_ptr<SubwordModel> create(const Step &settings, Pieces pieces,
                                              const MergeList &merges);
  virtual ~SubwordModel() = default;

  virtual void tokenize(const SplitText &text, TokenList &list) const = 0;

  bool marksContinuations() const { return !prefix.empty(); }

  const Vocabulary vocabulary;

protected:
  SubwordModel(const Step &settings, Vocabulary vocabulary)
      : vocabulary(std::move(vocabulary)), source(settings.source()) {}

  /// Many vocabularies have no unknown token, which is an error only once a text needs it.
  int32_t requireUnknownId() const;

  /// Lets tokens such as "<0x41>" stand for the bytes of what the vocabulary lacks.
  void enableByteFallback();
  bool canSpellBytes(std::string_view bytes) const;
  int32_t idOfByte(char byte) const { return byteIds[static_cast<uint8_t>(byte)]; }

  /// What the spelling of a token that continues a word starts with.
  std::string prefix;
  std::optional<int32_t> unknownId;

private:
  std::string source;
  /// Empty without byte fallback, and -1 for a byte that has no token.
  std::vector<int32_t> byteIds;
};

} // namespace kiln
