// Whisper's greedy search, as its generation_config.json sets it up: what starts a transcript, and
// which token may follow.
#pragma once

#include "runtime/media/ProcessorConfig.h"

#include <map>
#include <span>

namespace kiln {

class SearchRules {
public:
  /// The model knows `vocabulary` tokens.
  SearchRules(const ProcessorConfig &config, uint32_t vocabulary);

  int32_t startToken() const { return start; }
  int32_t endToken() const { return end; }
  /// The token of time zero. Each one after it is a row of the encoder later.
  int32_t firstTimestamp() const { return noTimestamps ? *noTimestamps + 1 : INT32_MAX; }
  bool knowsTimestamps() const { return noTimestamps.has_value(); }
  /// Whether even a recording of one window gets them.
  bool wantsTimestamps() const { return alwaysTimed; }

  /// The token of a language, given by its code or its English name. Throws if there is none.
  int32_t languageNamed(const std::string &name) const;
  /// "en", or empty for a token that is no language's.
  std::string codeOf(int32_t token) const;
  /// The one that the config sets.
  std::optional<int32_t> givenLanguage() const { return language; }
  bool detectsLanguage() const { return !language && !languages.empty(); }
  /// From the logits that follow the start token.
  int32_t likeliestLanguage(std::span<const float> logits) const;

  /// The tokens between the start token and the text.
  std::vector<int32_t> prompt(std::optional<int32_t> spoken, bool isTimed) const;
  /// The most tokens that may follow it.
  size_t maxTokens() const { return maxText; }

  /// The best token that may follow `text`. It overwrites the logits of those that may not.
  int32_t choose(std::span<float> logits, std::span<const int32_t> text, bool isTimed) const;

private:
  void readPrompt(const ProcessorConfig &config);
  void applyTimestampRules(std::span<float> logits, std::span<const int32_t> text) const;

  int32_t start, end;
  std::optional<int32_t> noTimestamps, language;
  std::map<std::string, int32_t> languages;
  /// What follows the language, and what does so where the config says nothing.
  std::vector<int32_t> task, defaultTask;
  std::vector<int32_t> suppressed, suppressedFirst;
  size_t maxText, latestFirstTimestamp;
  bool alwaysTimed;
};

} // namespace kiln
