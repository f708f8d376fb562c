// The stage that tokenizer.json calls its decoder, which turns the spellings of tokens into text.
#pragma once

#include "runtime/io/tokenizer/Steps.h"

namespace kiln {

class Detokenizer {
public:
  using Spellings = std::vector<std::string>;

  /// A tokenizer without a decoder puts spaces between the tokens.
  Detokenizer(std::span<const Step> steps, bool hasDecoder);

  std::string join(Spellings tokens) const;

private:
  std::vector<std::function<void(Spellings &)>> passes;
  std::string_view separator;
};

/// Takes out the spaces before punctuation and before English contractions.
std::string cleanUpSpaces(std::string text);

} // namespace kiln
