// Matches module names against the lists and the regular expressions of a LoraConfig.
#include "runtime/io/model/LoraConfig.h"

#include "runtime/io/tokenizer/Regex.h"

#include <algorithm>
#include <cmath>

namespace kiln {

bool LoraConfig::matches(const char *key, const std::string &pattern,
                         const std::string &module) const {
  try {
    return Regex(pattern, Regex::Syntax::Python).matchesWhole(module);
  } catch (const Error &error) {
    throw config.refusal(key,
                         fmt::format("a regular expression that it can run ({})", error.what()));
  }
}

/// A string is a regular expression for the whole name, and a list holds name suffixes.
bool LoraConfig::lists(const char *key, const std::string &module) const {
  if (config.at(key).is_string())
    return config.at(key) == "all-linear" || matches(key, config.at(key), module);
  return std::ranges::any_of(config.get<std::vector<std::string>>(key, {}), [&](const auto &end) {
    return module == end || module.ends_with("." + end);
  });
}

/// A module that `target_modules` names in full is adapted in any layer.
bool LoraConfig::isInChosenLayer(const std::string &module) const {
  auto asList = [&](const char *key) {
    const Json &value = config.at(key);
    return value.is_array() ? value : value.is_null() ? Json::array() : Json::array({value});
  };
  Json layers = asList("layers_to_transform"), containers = asList("layers_pattern");
  Json targets = asList("target_modules");
  if (layers.empty() || std::count(targets.begin(), targets.end(), module) > 0)
    return true;
  if (containers.empty())
    containers.push_back("[^.]*");
  for (const Json &container : containers)
    for (const Json &layer : layers)
      if (container.is_string() && layer.is_number_integer() &&
          matches("layers_pattern",
                  fmt::format(R"((.*\.)?{}\.{}\..*)", container.get<std::string>(), layer.dump()),
                  module))
        return true;
  return false;
}

double LoraConfig::getByPattern(const char *patternKey, const char *key,
                                const std::string &module) const {
  constexpr double peftDefault = 8;
  // PEFT takes the first pattern that matches, and saves the patterns in this sorted order.
  for (const auto &[pattern, value] : config.get<std::map<std::string, double>>(patternKey, {}))
    if (matches(patternKey, R"((.*\.)?()" + pattern + ")", module))
      return value;
  return config.get(key, peftDefault);
}

void LoraConfig::check(const std::string &module, const Stored &stored) const {
  auto require = [&](bool holds, const char *key, std::string_view wanted) {
    if (!holds)
      throw config.refusal(
          key, fmt::format("{}, to agree with the tensors stored for '{:.200}'", wanted, module));
  };
  require(config.at("target_modules").is_null() || lists("target_modules", module),
          "target_modules", "it to include that module");
  require(!lists("exclude_modules", module), "exclude_modules", "it to leave that module in");
  require(isInChosenLayer(module), "layers_to_transform", "it to include that layer");
  require(stored.rank > 0 && getByPattern("rank_pattern", "r", module) == stored.rank, "r",
          fmt::format("it or rank_pattern to give {}", stored.rank));
  require(config.get("use_dora", false) == stored.hasMagnitude, "use_dora",
          fmt::to_string(stored.hasMagnitude));
  require(config.get("lora_bias", false) == stored.hasBias, "lora_bias",
          fmt::to_string(stored.hasBias));
}

double LoraConfig::getScale(const std::string &module) const {
  double rank = getByPattern("rank_pattern", "r", module);
  return getByPattern("alpha_pattern", "lora_alpha", module) /
         (config.get("use_rslora", false) ? std::sqrt(rank) : rank);
}

std::string getAdaptedClass(const ConfigObject &config) {
  constexpr std::pair<std::string_view, const char *> tasks[] = {
      {"SEQ_CLS", "ForSequenceClassification"},     {"TOKEN_CLS", "ForTokenClassification"},
      {"QUESTION_ANS", "ForQuestionAnswering"},     {"CAUSAL_LM", "ForCausalLM"},
      {"SEQ_2_SEQ_LM", "ForConditionalGeneration"}, {"FEATURE_EXTRACTION", "Model"}};
  std::optional<std::string> task = config.find<std::string>("task_type");
  if (!task) {
    const Json &mapping = config.at("auto_mapping");
    Json name = mapping.is_object() ? mapping.value("base_model_class", Json()) : Json();
    return name.is_string() ? name.get<std::string>() : "";
  }
  for (auto [name, suffix] : tasks)
    if (name == *task)
      return suffix;
  throw config.refusal("task_type", "one of PEFT's task types");
}

} // namespace kiln
