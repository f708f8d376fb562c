// Reads modules.json and the config of each module, in the spellings of every version.
#include "compiler/frontend/SentenceModules.h"

#include "runtime/base/Error.h"

namespace kiln {
namespace {

constexpr size_t maxSentenceModules = 64;

/// A JSON object of settings. A file that is absent has none.
class ModuleSettings {
public:
  ModuleSettings(Json object, std::string name) : values(std::move(object)), name(std::move(name)) {
    if (!values.is_object())
      throw badInput("{} must be a JSON object", this->name);
  }
  ModuleSettings(const Config &config, const std::string &name)
      : ModuleSettings(config.readBeside(name).value_or(Json::object()), name) {}

  Json find(const char *key) const { return values.value(key, Json()); }

  /// Null stands for the fallback too.
  template <typename T>
  T get(const char *key, const T &fallback) const {
    Json value = find(key);
    bool suits = std::is_same_v<T, int64_t> ? value.is_number_integer()
                                            : value.type() == Json(fallback).type();
    if (!suits && !value.is_null())
      refuse(key, std::string("a ") + Json(fallback).type_name());
    return suits ? value.get<T>() : fallback;
  }
  std::string getText(const char *key) const { return get<std::string>(key, ""); }

  int64_t getSize(const char *key, int64_t limit) const {
    auto size = get<int64_t>(key, 0);
    if (size < 1 || size > limit)
      refuse(key, fmt::format("a whole number from 1 to {}", limit));
    return size;
  }

  void require(const char *key, const Json &supported) const {
    if (!find(key).is_null() && find(key) != supported)
      refuse(key, supported.dump() + ": no other value is supported");
  }

  [[noreturn]] void refuse(const char *key, std::string_view wanted) const {
    throw badInput("{}: {} is {:.80}, and Kiln needs {}", name, key, find(key).dump(), wanted);
  }

private:
  Json values;
  std::string name;
};

/// "Pooling" for "sentence_transformers.models.Pooling".
std::string getLastPart(const std::string &className) {
  return className.substr(className.rfind('.') + 1);
}

std::string readPoolingMode(const ModuleSettings &settings) {
  settings.require("include_prompt", true);
  Json mode = settings.find("pooling_mode");
  if (!mode.is_null()) {
    Json only = mode.is_array() && mode.size() == 1 ? mode[0] : mode;
    return only.is_string() ? only.get<std::string>() : only.dump();
  }
  constexpr std::pair<const char *, const char *> switches[] = {
      {"pooling_mode_cls_token", "cls"},
      {"pooling_mode_max_tokens", "max"},
      {"pooling_mode_mean_tokens", "mean"},
      {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
      {"pooling_mode_weightedmean_tokens", "weightedmean"},
      {"pooling_mode_lasttoken", "lasttoken"}};
  std::vector<std::string> modes;
  for (auto [key, name] : switches)
    if (settings.get(key, false))
      modes.emplace_back(name);
  return modes.empty() ? "mean" : llvm::join(modes, "+");
}

void requireSentenceInput(const ModuleSettings &settings) {
  settings.require("module_input_name", "sentence_embedding");
  settings.require("module_output_name", "sentence_embedding");
}

SentenceStep::Dense readDense(const ModuleSettings &settings) {
  requireSentenceInput(settings);
  settings.require("use_residual", false);
  using enum graph::Activation;
  const std::map<std::string, std::optional<graph::Activation>> activations = {
      {"Identity", std::nullopt}, {"Tanh", Tanh}, {"ReLU", Relu}, {"GELU", Gelu}, {"SiLU", Silu}};
  auto found =
      activations.find(getLastPart(settings.get<std::string>("activation_function", "Tanh")));
  if (found == activations.end())
    settings.refuse("activation_function",
                    "one of " + llvm::join(llvm::make_first_range(activations), ", "));
  return {settings.getSize("in_features", maxWidth), settings.getSize("out_features", maxWidth),
          settings.get("bias", true), found->second};
}

void readTextSettings(const Config &config, SentenceModules &modules) {
  ModuleSettings transformer(config, "sentence_bert_config.json");
  modules.lowerCases = transformer.get("do_lower_case", false);
  if (!transformer.find("max_seq_length").is_null()) {
    modules.maxLength = transformer.getSize("max_seq_length", INT32_MAX);
  } else {
    // A tokenizer without a limit states an enormous one.
    Json limit = ModuleSettings(config, "tokenizer_config.json").find("model_max_length");
    if (limit.is_number() && limit >= 1 && limit <= maxPositions)
      modules.maxLength = limit.get<int64_t>();
  }

  ModuleSettings model(config, "config_sentence_transformers.json");
  model.require("truncate_dim", Json());
  if (std::string name = model.getText("default_prompt_name"); !name.empty()) {
    ModuleSettings prompts(model.find("prompts"), "config_sentence_transformers.json: prompts");
    if (prompts.find(name.c_str()).is_null())
      model.refuse("default_prompt_name", "one of its prompts");
    modules.prompt = prompts.getText(name.c_str());
  }
}

std::vector<ModuleSettings> listModules(const Config &config) {
  Json list = config.readBeside("modules.json").value_or(Json::array());
  if (!list.is_array() || list.size() > maxSentenceModules)
    throw badInput("modules.json must be a list of at most {} modules", maxSentenceModules);
  std::vector<ModuleSettings> modules;
  for (const Json &entry : list)
    modules.emplace_back(entry, fmt::format("modules.json, module {}", modules.size()));
  return modules;
}

} // namespace

bool isSentenceTransformer(const Config &config) {
  return llvm::any_of(listModules(config), [](const ModuleSettings &module) {
    return getLastPart(module.getText("type")) == "Pooling";
  });
}

SentenceModules readSentenceModules(const Config &config) {
  SentenceModules modules;
  if (!isSentenceTransformer(config))
    return modules;
  std::vector<ModuleSettings> listed = listModules(config);
  for (auto [index, module] : llvm::enumerate(listed)) {
    std::string type = getLastPart(module.getText("type")), folder = module.getText("path");
    std::string file = folder + "/config.json";
    if (index > 0 && folder.empty())
      module.refuse("path", "the module's folder");
    if (index == 0 && type == "Transformer") {
      module.require("path", "");
    } else if (index == 1 && type == "Pooling") {
      std::optional<Json> settings = config.readBeside(file);
      if (!settings)
        throw badInput("modules.json names the pooling in {}, which the checkpoint lacks", file);
      modules.pooling = readPoolingMode({*settings, file});
    } else if (index > 1 && type == "Dense") {
      modules.steps.push_back({folder, readDense({config, file})});
    } else if (index > 1 && type == "Normalize") {
      requireSentenceInput({config, file});
      modules.steps.push_back({folder});
    } else if (type != "Dropout") {
      module.refuse("type", "a Transformer, then a Pooling, then only Dense and Normalize");
    }
  }
  readTextSettings(config, modules);
  return modules;
}

} // namespace kiln
