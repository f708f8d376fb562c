// The stage of a tokenizer that cuts normalised text into words, which no token may span.
#pragma once

#include "runtime/io/tokenizer/Steps.h"

namespace kiln {

struct SplitText : AlignedText {
  /// In order, and none is empty. The bytes between them are dropped.
  std::vector<ByteRange> words;
};

class PreTokenizer {
public:
  explicit PreTokenizer(std::span<const Step> steps);

  SplitText split(AlignedText text) const;

private:
  std::vector<std::function<void(SplitText &)>> passes;
};

/// Which words `Metaspace` puts its mark before, if they do not start with it.
enum class PrependScheme { Always, First, Never };

/// For the pre-tokenizer and the decoder of that name.
PrependScheme readPrependScheme(const Step &metaspace);

} // namespace kiln
