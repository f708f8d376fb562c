// The stage of a tokenizer that splits normalized text into words. No token spans two words.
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

/// Which words `Metaspace` prepends its replacement character to, unless they already start with
/// it.
enum class PrependScheme { Always, First, Never };

/// Used by both the Metaspace pre-tokenizer and the Metaspace decoder.
PrependScheme readPrependScheme(const Step &metaspace);

} // namespace kiln
