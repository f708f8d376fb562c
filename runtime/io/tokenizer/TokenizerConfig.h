// The arguments that `from_pretrained` passes to a tokenizer's class. They are merged from
// tokenizer_config.json, the caller, special_tokens_map.json, added_tokens.json and tokenizer.json.
#pragma once

#include "runtime/io/tokenizer/AddedVocabulary.h"
#include "runtime/io/tokenizer/VocabularyFiles.h"

namespace kiln {

/// An added token as a file gives it.
struct TokenEntry {
  /// `entry` is a string, or an object with its flags. `source` names the file in errors.
  TokenEntry(const Json &entry, const std::string &source);

  /// Returns the token with its defaults applied. It has no id yet.
  AddedToken resolve() const;

  AddedToken token;
  /// If unset, the token is normalized unless it is special.
  std::optional<bool> normalized;
  /// Whether the file gives only a string, without flags.
  bool isPlain = false;
};

class TokenizerConfig {
public:
  /// `file` is the parsed tokenizer_config.json. `table` is the class's key table, and `defaults`
  /// holds the class's default arguments.
  TokenizerConfig(Json file, const TokenizerSource &source, const VocabularyFile &vocabulary,
                  std::string_view arguments, std::string_view table, Json defaults);

  const ConfigObject &operator*() const { return *settings; }
  const ConfigObject *operator->() const { return &*settings; }

  /// Returns the text of a special token such as "mask_token", if it is set.
  std::optional<std::string> specialToken(std::string_view key) const;
  /// The same, but throws if it is not set.
  std::string requireSpecialToken(std::string_view key) const;

  /// The tokens of the files' lists, in the order of their ids.
  std::vector<TokenEntry> listedTokens;
  /// The special tokens that have a key such as "bos_token", and the extra special tokens.
  std::vector<TokenEntry> namedTokens, extraTokens;

private:
  std::optional<ConfigObject> settings;
};

} // namespace kiln
