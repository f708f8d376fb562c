// Whisper's generation config, with the defaults that the speech-recognition pipeline gives it.
#pragma once

#include "runtime/io/media/ProcessorConfig.h"

#include <map>
#include <span>

namespace kiln {

struct BeamSettings {
  /// When to stop once `count` hypotheses have finished. Heuristic stops when the best running beam
  /// scores worse than all of them, Always stops at once, and Never stops only when that beam could
  /// not score better at any length.
  enum class EarlyStopping { Heuristic, Always, Never };

  /// This limit bounds the memory of a search.
  static constexpr uint32_t maxCount = 64;

  uint32_t count;
  double lengthPenalty;
  EarlyStopping earlyStopping;
};

/// The tokens between the start token and the text.
struct TranscriptPrompt {
  /// Whether the language must still be detected, and its token inserted first.
  bool detectsLanguage;
  std::vector<int32_t> tokens;
};

class GenerationConfig {
public:
  /// Reads generation_config.json, or else config.json. `vocabulary` is the model's vocabulary
  /// size. `defaultBeams` is used if the config has no `num_beams`.
  GenerationConfig(const ProcessorFileReader &read, uint32_t vocabulary, uint32_t defaultBeams = 1);

  /// A language or task argument overrides the config's. Throws if the model does not support it.
  TranscriptPrompt promptFor(const std::optional<std::string> &languageName,
                             const std::optional<std::string> &taskName, bool hasTimestamps) const;

  /// A language token's code, such as "en". Empty for any other token.
  std::string codeOf(int32_t token) const;
  /// Detects the language from the logits that follow the start token.
  int32_t detectLanguage(std::span<const float> logits) const;
  /// The token for time zero. Each following token is one encoder position later.
  int32_t firstTimestamp() const { return noTimestamps ? *noTimestamps + 1 : INT32_MAX; }

  int32_t start, end;
  std::optional<int32_t> noTimestamps;
  std::vector<int32_t> suppressed, suppressedFirst;
  size_t latestFirstTimestamp = INT32_MAX;
  /// Whether timestamps are generated even for audio that fits one window.
  bool returnsTimestamps = false;
  /// These count only generated tokens. They override minLength and maxLength, which include the
  /// prompt.
  std::optional<size_t> minNewTokens, maxNewTokens;
  size_t minLength, maxLength;
  BeamSettings beams;

private:
  void readLengths(const ConfigObject &config);
  void readWhisperSettings(const ConfigObject &config, uint32_t vocabulary);
  std::optional<int32_t> findLanguage(const std::string &name) const;

  std::map<std::string, int32_t> languages, tasks;
  bool isMultilingual = true;
  std::optional<int32_t> language, task;
  /// `forced_decoder_ids`, the legacy form of a prompt. An empty entry means that the language is
  /// to be detected.
  std::vector<std::optional<int32_t>> forced;
};

} // namespace kiln
