// The `decoder` of tokenizer.json, which joins token strings into text.
#pragma once

#include "runtime/io/tokenizer/Steps.h"

namespace kiln {

class Detokenizer {
public:
  using TokenTexts = std::vector<std::string>;

  /// A tokenizer without a decoder puts spaces between the tokens.
  Detokenizer(std::span<const Step> steps, bool hasDecoder);

  std::string join(TokenTexts tokens) const;

private:
  std::vector<std::function<void(TokenTexts &)>> passes;
  std::string_view separator;
};

/// `clean_up_tokenization_spaces`: removes spaces before punctuation and English contractions.
std::string cleanUpSpaces(std::string text);

} // namespace kiln
