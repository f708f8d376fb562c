// Interprets config.json as `AutoConfig` and PEFT do.
#include "runtime/io/model/ModelConfig.h"

#include "runtime/io/config/ConfigObject.h"
#include "runtime/io/model/Adapter.h"
#include "runtime/io/model/DerivedSettings.h"
#include "runtime/io/model/SentenceModules.h"

#include <algorithm>
#include <ranges>

namespace kiln {

static std::string trimmed(std::string_view text) {
  size_t first = text.find_first_not_of(" \t");
  return first == text.npos
             ? ""
             : std::string(text.substr(first, text.find_last_not_of(" \t") + 1 - first));
}

Json parseConfigOverrides(std::string_view text) {
  Json overrides = Json::object();
  for (auto part : std::views::split(text, ',')) {
    std::string_view assignment(part.begin(), part.end());
    if (assignment.empty())
      continue;
    size_t sign = assignment.find('=');
    if (sign == 0 || sign >= assignment.size() - 1)
      throw badInput("--config_overrides: '{}' is not of the form key=value", assignment);
    // Python's True and False are accepted, and whatever is not a JSON scalar is text.
    std::string given = trimmed(assignment.substr(sign + 1)), lowered = given;
    std::ranges::transform(given, lowered.begin(), [](unsigned char c) { return std::tolower(c); });
    Json value = Json::parse(lowered, nullptr, /*allow_exceptions=*/false);
    overrides[trimmed(assignment.substr(0, sign))] =
        value.is_primitive() && !value.is_string() ? value : Json(given);
  }
  return overrides;
}

static void applyAdapter(Json &config, const ModelDirectory &directory) {
  Adapter adapter(directory.transformer, *directory.adapter);
  for (const auto &[name, change] : adapter.changes()) {
    if (!change.replacement || change.replacement->shape.size() != 2)
      continue;
    int64_t rows = change.replacement->shape.front();
    if (name == "classifier.weight" || name == "classifier.out_proj.weight" ||
        name == "score.weight")
      config["num_labels"] = rows;
    else if (name.ends_with("word_embeddings.weight") || name.ends_with("embed_tokens.weight"))
      config["vocab_size"] = rows;
  }
}

JsonFile findModelConfig(const ModelDirectory &directory) {
  const RepositoryFiles &directoryFiles =
      directory.adapter && !directory.transformer.contains("config.json") ? directory.base
                                                                          : directory.transformer;
  std::optional<JsonFile> adapted =
      directory.adapter ? readJsonFile(directory.transformer, adaptedConfigName) : std::nullopt;
  JsonFile file = adapted ? *adapted : readJsonFile(directoryFiles.require("config.json"));
  if (directory.adapter && file.contents.is_object())
    applyAdapter(file.contents, directory);
  return file;
}

/// An alias in the config class's `attribute_map` overrides the key that it maps to.
static void resolveSynonyms(Json &config, std::string_view family) {
  constexpr std::array<std::string_view, 3> synonyms[] = {
      {"distilbert", "hidden_size", "dim"},
      {"distilbert", "num_attention_heads", "n_heads"},
      {"distilbert", "num_hidden_layers", "n_layers"},
      {"whisper", "hidden_size", "d_model"},
      {"whisper", "num_attention_heads", "encoder_attention_heads"},
      {"whisper", "num_hidden_layers", "encoder_layers"},
      {"whisper", "num_key_value_heads", "encoder_attention_heads"}};
  for (auto [owner, synonym, key] : synonyms)
    if (auto found = config.find(synonym); owner == family && found != config.end()) {
      config[key] = *found;
      config.erase(found);
    }
}

ConfigObject checkModelConfig(JsonFile file, const Json &overrides, std::string_view usualFamily) {
  Json &values = file.contents;
  if (!values.is_object())
    throw badInput("{}: a model's config must be a JSON object", file.path);
  if (!usualFamily.empty())
    values.emplace("model_type", usualFamily);
  Json type = overrides.value("model_type", values.value("model_type", Json()));
  std::string family = type.is_string() ? type.get<std::string>() : "";
  resolveSynonyms(values, family);
  values.update(overrides);
  deriveSettings(values, family, overrides);
  // A checkpoint of another family is rejected later, when it is compared with the artifact.
  std::string table = KeyTable::find("models." + family) ? "models." + family : "models.common";
  return {std::move(values), file.path + (overrides.empty() ? "" : " with --config_overrides"),
          table};
}

ConfigObject checkImportedConfig(JsonFile file, const Json &overrides) {
  if (!file.contents.is_object())
    throw badInput("{}: a model's config must be a JSON object", file.path);
  file.contents.update(overrides);
  return {std::move(file.contents),
          file.path + (overrides.empty() ? "" : " with --config_overrides"), "models.imported"};
}

bool shapesImportedModel(std::string_view key) {
  // Binding compares the model's type and its labels by itself.
  constexpr std::string_view others[] = {
      "model_type",   "architectures",        "id2label",      "label2id", "num_labels",
      "problem_type", "transformers_version", "_name_or_path", "dtype",    "torch_dtype",
      "use_cache"};
  return std::ranges::count(others, key) == 0;
}

static pef::ScoreFunction readActivationClass(const ConfigObject &object, std::string_view key) {
  std::string name = getTorchClassName(object.get<std::string>(key, ""));
  for (pef::ScoreFunction function : pef::EnumValuesScoreFunction())
    if (name == pef::EnumNameScoreFunction(function))
      return function;
  throw object.invalidValue(key, "Identity, Sigmoid, Tanh or Softmax from torch.nn");
}

pef::ScoreFunction readScoreFunction(const ModelDirectory &directory, const ConfigObject &config) {
  // Each release of sentence-transformers stores this in a different place. The newest wins.
  if (getSentenceModelKind(directory) == SentenceModelKind::CrossEncoder)
    if (ConfigObject own = readSentenceModelConfig(directory); !own.at("activation_fn").is_null())
      return readActivationClass(own, "activation_fn");
  if (const Json &section = config.at("sentence_transformers"); !section.is_null()) {
    ConfigObject nested(section, config.source() + ": sentence_transformers", "models.reranker");
    if (!nested.at("activation_fn").is_null())
      return readActivationClass(nested, "activation_fn");
  }
  constexpr const char *oldestKey = "sbert_ce_default_activation_function";
  return config.at(oldestKey).is_null() ? pef::ScoreFunction::ByProblem
                                        : readActivationClass(config, oldestKey);
}

} // namespace kiln
