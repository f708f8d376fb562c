// Generates text with Whisper's decoder, by greedy search or beam search.
#pragma once

#include "runtime/io/model/GenerationConfig.h"

namespace kiln {

class Decoder;

/// Decides which tokens may come next in one of Whisper's windows, and how long the text may be.
class LogitsProcessor {
public:
  struct Window {
    /// The number of windows before it.
    size_t index;
    /// Includes the start token.
    size_t promptLength;
    bool hasTimestamps;
  };

  /// `config` must outlive the processor. The decoder holds `positions` tokens.
  LogitsProcessor(const GenerationConfig &config, Window window, size_t positions);

  int32_t endToken() const { return config.end; }
  /// The maximum number of tokens after the prompt, including the end token.
  size_t maxTokens() const { return maxText; }

  /// Sets the scores of the tokens that may not follow `text` to minus infinity.
  void apply(std::span<float> scores, std::span<const int32_t> text) const;

private:
  void applyTimestampRules(std::span<float> scores, std::span<const int32_t> text) const;

  const GenerationConfig &config;
  bool hasTimestamps;
  size_t minText, maxText;
};

/// Takes each slot's logits processor and the logits that follow its prompt. Returns the generated
/// tokens without the end token.
std::vector<std::vector<int32_t>> generateTokens(Decoder &decoder, const BeamSettings &beams,
                                                 std::span<const LogitsProcessor> processors,
                                                 std::vector<std::vector<float>> logits);

} // namespace kiln
