// The implementation of `kiln tokenize`.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/io/data/DataOptions.h"
#include "runtime/io/hub/HubOptions.h"

#include <filesystem>
#include <string>

namespace kiln {

/// An empty string or path stands for a flag that was not given.
struct TokenizeOptions {
  /// A directory or a hub name.
  std::string tokenizerName;
  HubFlags hub;
  /// "-" is standard input.
  std::filesystem::path input;
  DataOptions data;
  std::filesystem::path output;
  /// Rejects a cased tokenizer.
  bool doLowerCase = false;
};

/// Turns lines with `text` and an optional `text_pair` into lines with `input_ids`,
/// `token_type_ids` and `offsets`.
ExitStatus runTokenize(const TokenizeOptions &options);

} // namespace kiln
