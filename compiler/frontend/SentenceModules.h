// What a sentence-transformers folder says should follow its encoder.
#pragma once

#include "compiler/frontend/Config.h"

namespace kiln {

/// A Dense module, or else a Normalize.
struct SentenceStep {
  struct Dense {
    int64_t inputs, outputs;
    bool hasBias;
    std::optional<graph::Activation> activation;
  };

  std::string folder;
  std::optional<Dense> dense;
};

struct SentenceModules {
  /// As the Pooling module spells it, with a + between several.
  std::string pooling = "mean";
  /// After the pooling, in order.
  std::vector<SentenceStep> steps;
  std::optional<int64_t> maxLength;
  /// Of the default prompt.
  std::string prompt;
  bool lowerCases = false;
};

/// Whether the checkpoint's modules.json lists a Pooling.
bool isSentenceTransformer(const Config &config);

/// The defaults, for any other checkpoint. Throws for a module or setting that Kiln lacks.
SentenceModules readSentenceModules(const Config &config);

} // namespace kiln
