// Reads a stage of tokenizer.json as a list of steps, each checked against its key table.
#pragma once

#include "runtime/io/config/ConfigObject.h"
#include "runtime/io/tokenizer/Regex.h"

namespace kiln {

/// One normalizer, pre-tokenizer, model, post-processor or decoder that is not a `Sequence`.
class Step : public ConfigObject {
public:
  /// `stage` is its key in tokenizer.json, which `file` names in errors.
  Step(const Json &settings, std::string_view stage, std::string_view file);

  std::string type() const { return getString("type"); }

  /// These throw if the key is absent.
  std::string getString(std::string_view key) const;
  std::string getNonEmptyString(std::string_view key) const;
  char32_t getCharacter(std::string_view key) const;
  /// Reads the key `pattern`, which is {"String": ...} or {"Regex": ...}.
  Regex getPattern() const;

  /// The index in `choices` of the key's value. The first choice is the default.
  size_t getChoice(std::string_view key, std::span<const std::string_view> choices) const;
};

/// The steps of a stage in the order in which they run. A null stage has none.
std::vector<Step> readSteps(const Json &settings, std::string_view stage, std::string_view file);

/// The error for a type that has a key table but no implementation.
Error unimplemented(const Step &step);

} // namespace kiln
