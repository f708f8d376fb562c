// Reads and checks the values of config.json.
#include "compiler/frontend/Config.h"

#include "runtime/base/EditDistance.h"
#include "runtime/base/Error.h"
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/model/Adapter.h"
#include "runtime/io/model/DerivedSettings.h"
#include "runtime/io/model/ModelConfig.h"

namespace kiln {

static std::set<std::string> listKeys(const Json &object) {
  std::set<std::string> keys;
  for (const auto &item : object.items())
    keys.insert(item.key());
  return keys;
}

Config::Config(JsonFile file, ModelDirectory directory, const std::string &overrideText,
               Phase phase, bool isImported)
    : directory(std::move(directory)), phase(phase), imported(isImported),
      overrides(parseConfigOverrides(overrideText)), knownKeys(listKeys(file.contents)),
      object(imported ? checkImportedConfig(std::move(file), overrides)
                      : checkModelConfig(std::move(file), overrides)),
      written(object.json()) {}

std::vector<std::string> Config::listUnknownOverrides() const {
  std::vector<std::string> keys;
  for (const std::string &key : listKeys(overrides))
    if (!knownKeys.contains(key) && !object.isRestricted(key))
      keys.push_back(key);
  return keys;
}

void Config::checkOverrides() const {
  if (std::vector<std::string> keys = listUnknownOverrides(); !keys.empty())
    throw badInput("--config_overrides: the config has no key '{}'. Did you mean '{}'?", keys[0],
                   closestMatch(keys[0], std::vector(knownKeys.begin(), knownKeys.end())));
}

void Config::recordAllKeys() {
  knownKeys.merge(listKeys(overrides));
  for (const auto &[key, value] : object.json().items())
    if (shapesImportedModel(key))
      shapingKeys.push_back(
          {.key = key,
           .value = value.dump(-1, ' ', false, Json::error_handler_t::replace),
           .origin = overrides.contains(key) ? "--config_overrides" : "config.json"});
}

Json Config::peek(const std::string &key, const Json &fallback) {
  knownKeys.insert(key);
  return object.contains(key) ? object.at(key) : fallback;
}

Json Config::record(const std::string &key, const Json &fallback) {
  Json value = peek(key, fallback);
  if (llvm::none_of(shapingKeys, [&](const pef::SettingT &seen) { return seen.key == key; })) {
    pef::SettingT &setting = shapingKeys.emplace_back();
    setting.key = key;
    setting.value = value.dump(-1, ' ', false, Json::error_handler_t::replace);
    setting.origin = overrides.contains(key) ? "--config_overrides"
                     : value == fallback     ? "default"
                                             : "config.json";
  }
  return value;
}

Json Config::recordForTraining(const std::string &key, const Json &fallback) {
  return phase == Phase::Train ? record(key, fallback) : peek(key, fallback);
}

void Config::refuse(const std::string &key, std::string_view wanted) const {
  throw object.invalidValue(key, wanted);
}

int64_t Config::getInteger(const std::string &key, int64_t fallback, int64_t least, int64_t limit) {
  Json value = record(key, fallback);
  if (!value.is_number_integer() || value < least || value > limit)
    refuse(key, fmt::format("a whole number from {} to {}", least, limit));
  return value.get<int64_t>();
}

int64_t Config::getSize(const std::string &key, int64_t fallback, int64_t limit) {
  return getInteger(key, fallback, 1, limit);
}

int64_t Config::getOptionalSize(const std::string &key, int64_t otherwise, int64_t limit) {
  return record(key, otherwise).is_null() ? otherwise : getSize(key, otherwise, limit);
}

bool Config::lists(const std::string &key, llvm::StringRef item) {
  Json value = record(key, Json());
  if (value.is_string())
    return llvm::is_contained(llvm::split(value.get_ref<const std::string &>(), '|'), item);
  if (!value.is_null() && !(value.is_array() && llvm::all_of(value, std::mem_fn(&Json::is_string))))
    refuse(key, "a list of strings");
  return llvm::count(value, Json(item.str())) > 0;
}

std::vector<int64_t> Config::getSizes(const std::string &key, const Json &fallback, size_t count,
                                      int64_t limit) {
  Json value = record(key, fallback);
  if (!value.is_array())
    value = Json(count, value);
  auto isSize = [&](const Json &size) {
    return size.is_number_integer() && size >= 1 && size <= limit;
  };
  if (value.empty() || value.size() > maxLayers || (count > 0 && value.size() != count) ||
      !llvm::all_of(value, isSize))
    refuse(key, fmt::format("{} whole numbers from 1 to {}",
                            count > 0 ? std::to_string(count) : "a list of", limit));
  return value.get<std::vector<int64_t>>();
}

std::string Config::getChoice(const std::string &key, llvm::ArrayRef<llvm::StringRef> choices) {
  Json value = record(key, choices.front().str());
  if (!value.is_string() || !llvm::is_contained(choices, value.get<std::string>()))
    refuse(key, "one of " + llvm::join(choices, ", "));
  return value.get<std::string>();
}

int64_t Config::getId(const std::string &key, int64_t fallback, int64_t limit) {
  return getInteger(key, fallback, 0, limit - 1);
}

int64_t Config::getOptionalId(const std::string &key, const Json &fallback, int64_t limit) {
  Json value = record(key, fallback);
  return value.is_null() ? -1 : getId(key, fallback.is_null() ? 0 : fallback.get<int64_t>(), limit);
}

std::optional<double> Config::findPositive(const std::string &key, const Json &fallback) {
  Json value = record(key, fallback);
  if (!value.is_null() && (!value.is_number() || value <= 0))
    refuse(key, "a positive number");
  return value.is_null() ? std::nullopt : std::optional(value.get<double>());
}

double Config::getNumber(const std::string &key, double fallback) {
  Json value = record(key, fallback);
  if (!value.is_number() || value < 0)
    refuse(key, "a number that is not negative");
  return value.get<double>();
}

bool Config::getSwitch(const std::string &key, bool fallback) {
  Json value = record(key, fallback);
  if (!value.is_boolean())
    refuse(key, "true or false");
  return value.get<bool>();
}

graph::Activation Config::getActivation(const std::string &key, llvm::StringRef fallback) {
  using enum graph::Activation;
  constexpr std::pair<std::string_view, graph::Activation> names[] = {
      {"gelu", Gelu},
      {"gelu_python", Gelu},
      {"gelu_new", GeluTanh},
      {"gelu_fast", GeluTanh},
      {"relu", Relu},
      {"gelu_pytorch_tanh", GeluTanh},
      {"gelu_python_tanh", GeluTanh},
      {"gelu_accurate", GeluTanh},
      {"silu", Silu},
      {"swish", Silu},
      {"tanh", Tanh}};
  Json value = record(key, fallback.str());
  for (auto [name, function] : names)
    if (value == name)
      return function;
  refuse(key, "one of " + llvm::join(llvm::make_first_range(names), ", "));
}

int64_t Config::getHeads(const std::string &key, int64_t fallback, int64_t width) {
  int64_t heads = getSize(key, fallback, maxWidth);
  if (width % heads != 0)
    refuse(key, fmt::format("a number of heads that divides the hidden size, {}", width));
  return heads;
}

int64_t Config::getRotaryHeads(const std::string &key, int64_t fallback, int64_t width) {
  int64_t heads = getHeads(key, fallback, width);
  if (width / heads % 2 != 0 || width / heads > maxRotaryHeadSize)
    refuse(key, fmt::format("heads of an even size up to {} in the hidden size, {}",
                            maxRotaryHeadSize, width));
  return heads;
}

int64_t Config::getRotaryHeadSize(int64_t otherwise) {
  int64_t size = getOptionalSize("head_dim", otherwise, maxRotaryHeadSize);
  if (size == 0 || size % 2 != 0)
    refuse("head_dim", fmt::format("heads of an even size, and these have {}", size));
  return size;
}

std::vector<bool> Config::getSlidingLayers(int64_t layers) {
  Json types = record("layer_types", Json());
  auto isKnown = [](const Json &type) { return type == fullAttention || type == slidingAttention; };
  if (!types.is_array() || std::cmp_not_equal(types.size(), layers) ||
      !llvm::all_of(types, isKnown))
    refuse("layer_types", fmt::format("{} or {} for each of the {} layers", fullAttention,
                                      slidingAttention, layers));
  std::vector<bool> slides;
  for (const Json &type : types)
    slides.push_back(type == slidingAttention);
  return slides;
}

RotaryFrequencies Config::getRotary(std::optional<bool> isSliding) {
  Json values = record("rope_parameters", Json());
  std::string source = object.source() + ": rope_parameters";
  if (isSliding) {
    const char *type = *isSliding ? slidingAttention : fullAttention;
    if (!values.is_object() || values.size() != 2 || !values.value(type, Json()).is_object())
      refuse("rope_parameters",
             fmt::format("one object each for {} and {}", fullAttention, slidingAttention));
    values = Json(values[type]);
    source += fmt::format(".{}", type);
  }
  if (!values.is_object())
    refuse("rope_parameters", "an object");
  // The type comes first, since it explains the keys that only other types have.
  Json type = values.value("rope_type", Json());
  if (type != "default" && type != "linear")
    throw ConfigObject({{"rope_type", type}}, source, "models.rope")
        .invalidValue("rope_type", "default or linear");
  ConfigObject section(values, source, "models.rope");
  auto getFromOne = [&](const char *key) {
    double value = section.get(key, 0.0);
    if (value < 1)
      throw section.invalidValue(key, "a number that is at least 1");
    return value;
  };
  return {getFromOne("rope_theta"), type == "linear" ? getFromOne("factor") : 1};
}

void Config::require(const std::string &key, const Json &supported) {
  if (record(key, supported) != supported)
    refuse(key, supported.dump() + ": no other value is supported");
}

double Config::getRate(const std::string &key, double fallback) {
  Json value = recordForTraining(key, fallback);
  if (!value.is_number() || value < 0 || value >= 1)
    refuse(key, "a probability that is less than 1");
  return value.get<double>();
}

double Config::getOptionalRate(const std::string &key, double otherwise) {
  Json value = recordForTraining(key, Json());
  return value.is_null() ? otherwise : getRate(key, otherwise);
}

double Config::getInitializerRange() {
  Json value = peek("initializer_range", 0.02);
  if (!value.is_number() || value < 0)
    refuse("initializer_range", "a number that is not negative");
  return value.get<double>();
}

double Config::getInitializerCutoff() {
  Json value = peek("initializer_cutoff_factor", 2.0);
  if (value.is_null())
    return 3;
  if (!value.is_number() || value < pef::minCutoff)
    refuse("initializer_cutoff_factor",
           fmt::format("a number that is at least {}", pef::minCutoff));
  return value.get<double>();
}

int64_t Config::getPaddingId(int64_t vocabulary, const Json &fallback) {
  Json value = recordForTraining("pad_token_id", fallback);
  if (value.is_null())
    return -1;
  if (!value.is_number_integer() || value < -vocabulary || value >= vocabulary)
    refuse("pad_token_id", fmt::format("an id below the vocabulary's size, {}", vocabulary));
  return (value.get<int64_t>() + vocabulary) % vocabulary;
}

bool Config::getInitializerSwitch(const std::string &key) { return peek(key, false) == true; }

std::string Config::getModelType() {
  Json value = peek("model_type", Json());
  if (!value.is_string())
    refuse("model_type", "the name of a model family, such as \"bert\"");
  return value.get<std::string>();
}

std::string Config::getArchitecture() {
  Json names = peek("architectures", Json());
  if (std::string adapted = directory.adapter ? getAdaptedClass(*directory.adapter) : "";
      !adapted.empty())
    return adapted;
  return names.is_array() && !names.empty() && names[0].is_string() ? names[0].get<std::string>()
                                                                    : "";
}

std::vector<std::string> Config::getLabels() {
  knownKeys.insert("num_labels");
  return readLabelNames(object.json(), object.source());
}

std::string Config::getProblemType() {
  knownKeys.insert("problem_type");
  return readProblemType(object.json(), object.source());
}

void Config::setLabels(std::span<const std::string> names, const std::string &problem) {
  writeLabelNames(written, names);
  if (!problem.empty())
    written["problem_type"] = problem;
}

bool Config::tiesWeights(bool fallback) {
  knownKeys.insert("tie_word_embeddings");
  return object.get("tie_word_embeddings", fallback);
}

} // namespace kiln
