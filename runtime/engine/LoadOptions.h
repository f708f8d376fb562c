// How an artifact is loaded, and what replaces the weights or the tokenizer that it embeds. A field
// is its flag's name in camel case.
#pragma once

#include "runtime/io/hub/HubOptions.h"
#include "runtime/mesh/World.h"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace kiln {

class World;

/// An empty string or path, and an absent value, stand for a flag that was not given.
struct LoadOptions {
  /// -p
  std::filesystem::path artifact;
  Resources resources;
  /// The other ranks, if the artifact is for several.
  World *world = nullptr;

  std::string modelNameOrPath;
  std::string tokenizerName;
  HubFlags hub;
  std::optional<uint32_t> maxSeqLength;
  bool doLowerCase = false;
  /// Also seeds the parameters that the checkpoint lacks. Without `hasSeed`, they keep the values
  /// from compile time.
  uint64_t seed = 42;
  bool hasSeed = false;
  bool ignoreMismatchedSizes = false;
  /// False to tokenize as `transformers` does, without sentence-transformers' prompt and settings.
  bool sentenceSettings = true;
  /// Gives a pair its token types even if the tokenizer's `model_input_names` lacks them.
  bool forcesTokenTypes = false;
};

} // namespace kiln
