// A type of step is supported if it has a key table, such as "tokenizers.normalizer.NFC".
#include "runtime/io/tokenizer/Steps.h"

#include "runtime/io/config/ConfigObject.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln {

static ConfigObject openStep(const Json &settings, std::string_view stage, std::string_view file) {
  Json type = settings.is_object() ? settings.value("type", Json()) : Json();
  std::string name = type.is_string() ? type.get<std::string>() : "";
  std::string table = fmt::format("tokenizers.{}.{}", stage, name);
  if (!KeyTable::find(table))
    throw badInput("{}: {}.type is {:.80}, and Kiln needs one of the types that docs/tokenizers.md "
                   "lists",
                   file, stage, type.is_null() ? "missing" : type.dump(-1, ' ', true));
  return {settings, fmt::format("{} ({} {})", file, stage, name), table};
}

Step::Step(const Json &settings, std::string_view stage, std::string_view file)
    : ConfigObject(openStep(settings, stage, file)) {}

std::string Step::getString(std::string_view key) const {
  if (std::optional<std::string> text = find<std::string>(key))
    return std::move(*text);
  throw invalidValue(key, "a string");
}

std::string Step::getNonEmptyString(std::string_view key) const {
  std::string text = getString(key);
  if (text.empty())
    throw invalidValue(key, "at least one character");
  return text;
}

char32_t Step::getCharacter(std::string_view key) const {
  std::string text = getString(key);
  if (countCodePoints(text) != 1)
    throw invalidValue(key, "one character");
  size_t position = 0;
  return readCodePoint(text, position);
}

Regex Step::getPattern() const {
  auto pattern = get<std::map<std::string, std::string>>("pattern", {});
  if (pattern.size() != 1 || !(pattern.contains("String") || pattern.contains("Regex")))
    throw invalidValue("pattern", R"({"String": ...} or {"Regex": ...})");
  try {
    return {pattern.begin()->second,
            pattern.contains("Regex") ? Regex::Syntax::Oniguruma : Regex::Syntax::Literal};
  } catch (const Error &error) {
    throw invalidValue("pattern", fmt::format("another: {}", error.what()));
  }
}

size_t Step::getChoice(std::string_view key, std::span<const std::string_view> choices) const {
  auto found = std::ranges::find(choices, get(key, std::string(choices.front())));
  if (found == choices.end())
    throw invalidValue(key, fmt::format("one of {}", fmt::join(choices, ", ")));
  return found - choices.begin();
}

static void appendSteps(const Json &settings, std::string_view stage, std::string_view file,
                        std::vector<Step> &steps) {
  constexpr size_t maxSteps = 256;
  Step step(settings, stage, file);
  if (step.type() != "Sequence") {
    if (steps.size() == maxSteps)
      throw badInput("{}: {} has more than the limit of {} steps", file, stage, maxSteps);
    steps.push_back(std::move(step));
    return;
  }
  std::string key = stage == "pre_tokenizer"    ? "pretokenizers"
                    : stage == "post_processor" ? "processors"
                    : stage == "decoder"        ? "decoders"
                                                : "normalizers";
  if (!step.at(key).is_array())
    throw step.invalidValue(key, "a list");
  for (const Json &member : step.at(key))
    appendSteps(member, stage, file, steps);
}

std::vector<Step> readSteps(const Json &settings, std::string_view stage, std::string_view file) {
  std::vector<Step> steps;
  if (!settings.is_null())
    appendSteps(settings, stage, file, steps);
  return steps;
}

Error unimplemented(const Step &step) {
  return failure("internal error: {} has a key table but no implementation", step.source());
}

} // namespace kiln
