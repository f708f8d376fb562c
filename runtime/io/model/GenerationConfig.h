// Whisper's generation config, with the defaults that the speech-recognition pipeline gives it.
#pragma once

#include "runtime/io/media/ProcessorConfig.h"

#include <map>
#include <span>

namespace kiln {

struct BeamSettings {
  /// When to stop, once `count` hypotheses have ended: when the best running beam scores worse than
  /// all of them, at once, or only when it could not score better at any length.
  enum class EarlyStopping { Heuristic, Always, Never };

  /// It bounds the memory of a search.
  static constexpr uint32_t maxCount = 64;

  uint32_t count;
  double lengthPenalty;
  EarlyStopping earlyStopping;
};

/// The tokens between the start token and the text.
struct TranscriptPrompt {
  /// Whether the token of the language that the model hears must still go first.
  bool detectsLanguage;
  std::vector<int32_t> tokens;
};

class GenerationConfig {
public:
  /// Reads generation_config.json, or else config.json. The model knows `vocabulary` tokens.
  /// `defaultBeams` serves a config without `num_beams`.
  GenerationConfig(const ProcessorFileReader &read, uint32_t vocabulary, uint32_t defaultBeams = 1);

  /// A language or a task that is named takes the place of the config's. Throws for one that the
  /// model does not have.
  TranscriptPrompt promptFor(const std::optional<std::string> &languageName,
                             const std::optional<std::string> &taskName, bool isTimed) const;

  /// "en", or empty for a token that is no language's.
  std::string codeOf(int32_t token) const;
  /// From the logits that follow the start token.
  int32_t likeliestLanguage(std::span<const float> logits) const;
  /// The token of time zero. Each one after it is a row of the encoder later.
  int32_t firstTimestamp() const { return noTimestamps ? *noTimestamps + 1 : INT32_MAX; }

  int32_t start, end;
  std::optional<int32_t> noTimestamps;
  std::vector<int32_t> suppressed, suppressedFirst;
  size_t latestFirstTimestamp = INT32_MAX;
  /// Whether even audio of one window gets timestamps.
  bool alwaysTimed = false;
  /// These count the text alone, and take the place of the lengths, which count the prompt too.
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
  /// The older spelling of a prompt, with nothing in place of a language that is to be detected.
  std::vector<std::optional<int32_t>> forced;
};

} // namespace kiln
