// The arguments that `from_pretrained` gives a tokenizer's class. It gathers them from
// tokenizer_config.json, the caller, special_tokens_map.json, added_tokens.json and tokenizer.json.
#pragma once

#include "runtime/io/tokenizer/AddedTokens.h"
#include "runtime/io/tokenizer/VocabularyFiles.h"

namespace kiln {

/// An added token as a file gives it.
struct TokenEntry {
  /// `entry` is a string, or an object with its flags. `source` names the file in errors.
  TokenEntry(const Json &entry, const std::string &source);

  /// Without an id.
  AddedToken resolve() const;

  AddedToken token;
  /// A token that does not say is normalised unless it turns out to be special.
  std::optional<bool> normalized;
  /// The file gives only its spelling.
  bool isPlain = false;
};

class TokenizerConfig {
public:
  /// `file` is tokenizer_config.json, parsed. `table` is the key table of the class, and `defaults`
  /// has the class's own values.
  TokenizerConfig(Json file, const TokenizerSource &source, const VocabularyFile &vocabulary,
                  std::string_view arguments, std::string_view table, const Json &defaults);

  const ConfigObject &operator*() const { return *settings; }
  const ConfigObject *operator->() const { return &*settings; }

  /// The spelling of a special token such as "mask_token", if it is set.
  std::optional<std::string> spellingOf(std::string_view key) const;

  /// The tokens of the files' lists, in the order of their ids.
  std::vector<TokenEntry> listedTokens;
  /// Those that the arguments name: "bos_token" and its like, and the extra ones.
  std::vector<TokenEntry> namedTokens, extraTokens;

private:
  std::optional<ConfigObject> settings;
};

} // namespace kiln
