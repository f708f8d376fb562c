// Reads an adapter's tensors under PEFT's names, checks them against the module lists and regular
// expressions of its config, and merges its updates.
#include "runtime/io/model/Adapter.h"

#include "runtime/io/tokenizer/Regex.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln {

bool LoraConfig::matches(const char *key, const std::string &pattern,
                         const std::string &module) const {
  try {
    return Regex(pattern, Regex::Syntax::Python).matchesWhole(module);
  } catch (const Error &error) {
    throw config.invalidValue(
        key, fmt::format("a regular expression that it can run ({})", error.what()));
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
      throw config.invalidValue(
          key, fmt::format("{}, to agree with the tensors stored for '{:.200}'", wanted, module));
  };
  require(config.at("target_modules").is_null() || lists("target_modules", module),
          "target_modules", "it to include that module");
  require(!lists("exclude_modules", module), "exclude_modules", "it to leave that module in");
  require(isInChosenLayer(module), "layers_to_transform", "it to include that layer");
  require(stored.rank > 0 && getRank(module) == stored.rank, "r",
          fmt::format("it or rank_pattern to give {}", stored.rank));
  require(config.get("use_dora", false) == stored.hasMagnitude, "use_dora",
          fmt::to_string(stored.hasMagnitude));
  require(config.get("lora_bias", false) == stored.hasBias, "lora_bias",
          fmt::to_string(stored.hasBias));
}

double LoraConfig::getAlpha(const std::string &module) const {
  return getByPattern("alpha_pattern", "lora_alpha", module) *
         (config.get("use_rslora", false) ? std::sqrt(getRank(module)) : 1);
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
  throw config.invalidValue("task_type", "one of PEFT's task types");
}

/// With `bias="all"`, PEFT stores each bias of a module in `modules_to_save` two more times: as the
/// wrapper's copy, which the plain name overwrites on loading, and as the original, which never
/// runs.
static bool isRedundantBias(std::string_view name) {
  return name.ends_with("bias") && (name.find(".modules_to_save.") != name.npos ||
                                    name.find(".original_module.") != name.npos);
}

Adapter::Adapter(const RepositoryFiles &directory, const ConfigObject &config)
    : source(directory.name()), dropout(config.get("lora_dropout", 0.0)),
      trainsBiases(config.get<std::string>("bias", "none") != "none"),
      stored(directory, Checkpoint::adapterFiles) {
  for (const auto &[name, entry] : stored.entries()) {
    if (isFloatingPoint(entry.tensor->type) && !isRedundantBias(name))
      add(stripWrapperPrefixes(name), *entry.tensor);
  }

  LoraConfig lora(config);
  for (auto &[name, change] : changesByName) {
    if (!change.a && !change.b && !change.magnitude && !change.addend)
      continue;
    std::string module = name.substr(0, name.rfind('.'));
    if (!change.addend && (!change.a || !change.b || change.a->shape.size() < 2))
      throw badInput("the adapter '{}' lacks lora_A or lora_B of '{:.200}'", directory.name(),
                     module);
    if (change.a) {
      auto bias = changesByName.find(module + ".bias");
      lora.check(module, {change.a->shape.front(), change.magnitude != nullptr,
                          bias != changesByName.end() && bias->second.addend});
    }
    change.alpha = lora.getAlpha(module);
    change.scale = change.alpha / lora.getRank(module);
  }
}

bool Adapter::replaces(const std::string &name) const {
  auto found = changesByName.find(name);
  return found != changesByName.end() && found->second.replacement;
}

std::optional<pef::LoraModuleT> Adapter::describe(const std::string &module) const {
  auto found = changesByName.find(module + ".weight");
  if (found == changesByName.end() || !found->second.a)
    return std::nullopt;
  return pef::LoraModuleT{.path = module,
                          .rank = static_cast<uint32_t>(found->second.a->shape.front()),
                          .alpha = found->second.alpha,
                          .dropout = dropout};
}

void Adapter::keepFactorsApart(const pef::LoraT &trained) {
  auto refuse = [&](const std::string &reason) {
    return badInput("cannot go on training the adapter '{}', because {}. To merge it and train all "
                    "the weights, drop --use_peft",
                    source, reason);
  };
  if (trainsBiases || dropout < 0 || dropout >= 1)
    throw refuse(trainsBiases ? "it trains biases" : "its lora_dropout is not a rate");
  std::map<std::string, TensorChange> apart;
  for (const auto &[name, change] : changesByName) {
    if (change.magnitude || change.addend)
      throw refuse("it has DoRA's magnitudes or lora_bias");
    if (change.replacement)
      apart[name].replacement = change.replacement;
    if (!change.a)
      continue;
    std::string module = name.substr(0, name.rfind('.'));
    auto own = std::ranges::find(trained.modules, module, [](auto &one) { return one->path; });
    if (own == trained.modules.end())
      throw refuse(fmt::format("it adapts '{:.200}', which this run does not", module));
    if ((*own)->rank != change.a->shape.front() || (*own)->alpha != change.alpha)
      throw refuse(fmt::format("'{:.200}' has the rank {} and the alpha {} there, not {} and {}",
                               module, change.a->shape.front(), change.alpha, (*own)->rank,
                               (*own)->alpha));
    apart[module + ".lora_A.weight"].replacement = change.a;
    apart[module + ".lora_B.weight"].replacement = change.b;
  }
  changesByName = std::move(apart);
}

void describeBase(const ModelDirectory &checkpoint, pef::LoraT &lora) {
  const RepositoryFiles &base = checkpoint.base;
  std::optional<std::filesystem::path> path = base.localPath();
  if (!path && base.isSubfolder())
    throw badInput("a PEFT adapter cannot name a subfolder of '{}' as its base model; download the "
                   "model, and give its directory",
                   base.name());
  lora.base = path ? std::filesystem::weakly_canonical(std::filesystem::absolute(*path)).string()
                   : base.name();
  lora.revision = path || base.hubRevision() == "main" ? "" : base.hubRevision();
}

void Adapter::add(std::string name, const Tensor &tensor) {
  struct NamePattern {
    std::string_view suffix, changed;
    const Tensor *TensorChange::*part;
  };
  constexpr NamePattern patterns[] = {
      {".lora_A.weight", ".weight", &TensorChange::a},
      {".lora_B.weight", ".weight", &TensorChange::b},
      {".lora_B.bias", ".bias", &TensorChange::addend},
      {".lora_embedding_A", ".weight", &TensorChange::a},
      {".lora_embedding_B", ".weight", &TensorChange::b},
      {".lora_magnitude_vector", ".weight", &TensorChange::magnitude},
      {".lora_magnitude_vector.weight", ".weight", &TensorChange::magnitude},
      {".base_layer.weight", ".weight", &TensorChange::replacement},
      {".base_layer.bias", ".bias", &TensorChange::replacement},
      {"", "", &TensorChange::replacement}};
  if (constexpr std::string_view wrapper = "base_model.model."; name.starts_with(wrapper))
    name.erase(0, wrapper.size());
  const NamePattern &pattern =
      *std::ranges::find_if(patterns, [&](auto &one) { return name.ends_with(one.suffix); });
  name.replace(name.size() - pattern.suffix.size(), name.npos, pattern.changed);
  TensorChange &change = changesByName[name];
  change.*pattern.part = &tensor;
  change.isEmbedding |= pattern.suffix.starts_with(".lora_embedding");
}

bool TensorChange::fits(const pef::ParameterT &parameter) const {
  const std::vector<int64_t> &shape = parameter.shape;
  if (addend && !std::ranges::equal(addend->shape, shape))
    return false;
  if (!a)
    return true;
  // For a convolution, A has the kernel's shape and B has a kernel of size one.
  std::vector<int64_t> updateShape = a->shape;
  int64_t rank = std::exchange(updateShape.front(), b->shape.empty() ? 0 : b->shape.front());
  auto outputs = static_cast<size_t>(updateShape.front());
  if (isEmbedding || parameter.is_transposed)
    std::ranges::reverse(updateShape);
  return std::ranges::equal(updateShape, shape) && b->elementCount() == outputs * rank &&
         (!magnitude || magnitude->elementCount() == outputs);
}

void TensorChange::merge(const pef::ParameterT &parameter, std::span<float> elements,
                         ThreadPool &pool) const {
  if (addend)
    std::ranges::transform(elements, addend->toVector<float>(), elements.begin(),
                           [&](float x, float y) { return static_cast<float>(x + scale * y); });
  if (!a)
    return;
  std::vector<float> down = a->toVector<float>(), up = b->toVector<float>();
  std::vector<float> norms = magnitude ? magnitude->toVector<float>() : std::vector<float>();
  size_t rank = a->shape.front(), outputs = b->shape.front(), inputs = elements.size() / outputs;
  bool isTransposed = isEmbedding || parameter.is_transposed;
  size_t outputStride = isTransposed ? 1 : inputs, inputStride = isTransposed ? outputs : 1;
  // Sixteen outputs fill a cache line of an embedding's row, so no two tasks write one line.
  pool.forRanges(outputs, 16, [&](size_t begin, size_t end) {
    std::vector<float> row(inputs);
    for (size_t output = begin; output < end; ++output) {
      std::ranges::fill(row, 0);
      for (size_t k = 0; k < rank; ++k)
        for (size_t input = 0; input < inputs; ++input)
          row[input] += up[output * rank + k] * down[k * inputs + input];
      float *weights = &elements[output * outputStride];
      for (size_t input = 0; input < inputs; ++input)
        row[input] = weights[input * inputStride] + static_cast<float>(scale) * row[input];
      double factor = 1;
      if (magnitude)
        factor =
            norms[output] / std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
      for (size_t input = 0; input < inputs; ++input)
        weights[input * inputStride] = static_cast<float>(factor * row[input]);
    }
  });
}

} // namespace kiln
