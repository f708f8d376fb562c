// BERT's subword model: words end at whitespace and punctuation, and are cut into the longest
// known pieces from left to right.
#pragma once

#include "runtime/text/SubwordModel.h"

#include <array>

namespace kiln {

class WordPiece final : public SubwordModel {
public:
  struct Settings {
    int32_t unknownId = 0;
    std::string continuationPrefix = "##";
    /// A word of more code points is unknown.
    uint32_t maxWordLength = 100;
  };

  WordPiece(Vocabulary vocabulary, Settings settings);

  void tokenize(std::string_view text, std::span<const uint32_t> origins,
                TokenList &list) const override;
  std::string join(std::span<const std::string> spellings) const override;
  bool marksContinuations() const override { return !settings.continuationPrefix.empty(); }

private:
  enum class Role : uint8_t { Letter, Separator, WordOfItsOwn };

  static Role roleOf(char32_t code);
  bool appendPieces(std::string_view word, std::span<const uint32_t> origins,
                    TokenList &list) const;

  Settings settings;
  std::array<Role, 128> asciiRoles;
};

/// Takes out the spaces before punctuation and before English contractions.
std::string cleanUpSpaces(std::string text);

} // namespace kiln
