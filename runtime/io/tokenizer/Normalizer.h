// The first stage of a tokenizer, which cleans up the text.
#pragma once

#include "runtime/io/tokenizer/Steps.h"

namespace kiln {

class Normalizer {
public:
  explicit Normalizer(std::span<const Step> steps);

  void normalize(AlignedText &text) const;
  bool lowerCases() const { return hasLowerCasing; }

private:
  using Pass = std::function<void(AlignedText &)>;

  void addBertPasses(const Step &step);

  std::vector<Pass> passes;
  bool hasLowerCasing = false;
};

} // namespace kiln
