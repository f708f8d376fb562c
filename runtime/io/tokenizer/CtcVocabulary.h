// Greedy CTC decoding of per-frame token ids into text, as in Wav2Vec2CTCTokenizer.
#pragma once

#include "runtime/io/config/ConfigObject.h"
#include "runtime/io/tokenizer/Tokenizer.h"

#include <map>

namespace kiln {

class CtcVocabulary {
public:
  /// `source` names the directory or artifact of the files in errors.
  CtcVocabulary(std::span<const TokenizerFile> files, std::string_view source);

  /// Collapses repeated tokens, and drops blanks.
  std::string decode(std::span<const int32_t> frames) const;

private:
  void readSettings(const ConfigObject &config);
  /// If an id occurs more than once, its first token wins.
  void addTokens(const Json &ids, std::string_view file);

  std::map<int32_t, std::string> tokenTexts;
  std::string blank, unknown, delimiter, space;
  bool lowerCases = false, cleansUpSpaces = false;
};

} // namespace kiln
