// Turns the best token of each frame into text, as Wav2Vec2's tokenizer does.
#pragma once

#include "runtime/io/config/ConfigObject.h"
#include "runtime/io/tokenizer/Tokenizer.h"

#include <map>

namespace kiln {

class CtcVocabulary {
public:
  /// `source` names the files' home in errors.
  CtcVocabulary(std::span<const TokenizerFile> files, std::string_view source);

  /// A run of one token stands for it once, and the blank for nothing.
  std::string decode(std::span<const int32_t> frames) const;

private:
  void readSettings(const ConfigObject &config);
  /// An id keeps the first spelling that it is given.
  void addSpellings(const Json &ids, std::string_view file);

  std::map<int32_t, std::string> spellings;
  std::string blank, unknown, delimiter, space;
  bool lowerCases = false, cleansUpSpaces = false;
};

} // namespace kiln
