// Which tokens may follow in the text of one of Whisper's windows, and how long the text may be.
#pragma once

#include "runtime/io/model/GenerationConfig.h"

namespace kiln {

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

} // namespace kiln
