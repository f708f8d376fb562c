// Only keys that every release of PEFT since 0.6 knows are written.
#include "runtime/train/AdapterConfig.h"

#include "runtime/base/Json.h"

#include <cmath>

namespace kiln {

static Json findTaskType(const pef::ModelT &model) {
  constexpr std::pair<std::string_view, const char *> types[] = {
      {"squad", "QUESTION_ANS"},
      {"squad_v2", "QUESTION_ANS"},
      {"text-classification", "SEQ_CLS"},
      {"zero-shot-classification", "SEQ_CLS"},
      {"token-classification", "TOKEN_CLS"},
      {"causal-lm", "CAUSAL_LM"},
      {"feature-extraction", "FEATURE_EXTRACTION"}};
  for (auto [task, type] : types)
    if (task == model.task)
      return type;
  return {};
}

/// PEFT declares alpha as an integer.
static Json alphaAsJson(double alpha) {
  return alpha == std::floor(alpha) ? Json(std::llround(alpha)) : Json(alpha);
}

std::string formatAdapterConfig(const pef::ModelT &model,
                                const pef::Tables<pef::ParameterT> &parameters) {
  const pef::LoraT &lora = *model.lora;
  const pef::LoraModuleT &usual = *lora.modules.front();
  auto orNull = [](const auto &value) { return value.empty() ? Json() : Json(value); };
  Json config = {{"peft_type", "LORA"},
                 {"task_type", findTaskType(model)},
                 {"base_model_name_or_path", orNull(lora.base)},
                 {"revision", orNull(lora.revision)},
                 {"r", usual.rank},
                 {"lora_alpha", alphaAsJson(usual.alpha)},
                 {"lora_dropout", usual.dropout},
                 {"rank_pattern", Json::object()},
                 {"alpha_pattern", Json::object()},
                 {"target_modules", lora.targets},
                 {"bias", "none"},
                 {"fan_in_fan_out", false},
                 {"inference_mode", true}};
  if (config["task_type"].is_null())
    config["auto_mapping"] = {{"base_model_class", model.architecture},
                              {"parent_library", "transformers"}};
  for (const auto &module : lora.modules) {
    if (module->rank != usual.rank)
      config["rank_pattern"][module->path] = module->rank;
    if (module->alpha != usual.alpha)
      config["alpha_pattern"][module->path] = alphaAsJson(module->alpha);
    if (const pef::ParameterT *weight = pef::findNamed(parameters, module->path + ".weight");
        weight && weight->is_transposed)
      config["fan_in_fan_out"] = true;
  }
  // The modules of sentence-transformers have directories of their own.
  std::vector<std::string> saved = lora.saved_modules;
  for (size_t i = 0; model.embedding && i < model.embedding->steps.size(); ++i)
    std::erase(saved, model.embedding->steps[i]->directory);
  config["modules_to_save"] = orNull(saved);
  return config.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

} // namespace kiln
