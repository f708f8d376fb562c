// Unicode's normalization forms: NFD, NFKD, NFC and NFKC.
#pragma once

#include "runtime/io/tokenizer/AlignedText.h"

namespace kiln {

struct NormalForm {
  /// Compatibility characters, such as ligatures, are decomposed too.
  bool isCompatible = false;
  bool isComposed = false;

  void operator()(AlignedText &text) const;
};

} // namespace kiln
