// Version 4 describes a model's layers with periods and flat keys, and version 5 with `layer_types`
// and `rope_parameters`.
#include "runtime/io/model/DerivedSettings.h"

#include "runtime/base/Error.h"

#include <algorithm>
#include <ranges>

namespace kiln {
namespace {

class Deriver {
public:
  Deriver(Json &config, const Json &overrides) : config(config), overrides(overrides) {}

  void modernBert() {
    deriveLayerTypes(22, {"global_attn_every_n_layers"}, [&](int64_t layer) {
      return layer % getCount("global_attn_every_n_layers", 3, 1) != 0;
    });
    deriveRotaryByType({"global_rope_theta", 160000}, {"local_rope_theta", 10000});
  }

  void gemma3() {
    deriveLayerTypes(26, {"sliding_window_pattern"}, [&](int64_t layer) {
      return (layer + 1) % getCount("sliding_window_pattern", 6, 1) != 0;
    });
    deriveRotaryByType({"rope_theta", 1000000}, {"rope_local_base_freq", 10000},
                       take("rope_scaling"));
  }

  void qwen3() {
    bool slides = config.value("use_sliding_window", Json()) == true &&
                  !config.value("sliding_window", Json(4096)).is_null();
    deriveLayerTypes(32, {"use_sliding_window", "max_window_layers"}, [&](int64_t layer) {
      return slides && layer >= getCount("max_window_layers", 28, 0);
    });
    deriveRotary(10000);
  }

  /// The published checkpoints name the code that `transformers` has since taken in. That code
  /// could not load a model that Kiln saves, whose tensors have the names of the newer modules.
  void portedEncoder(double rotaryBase) {
    config.erase("auto_map");
    deriveRotary(rotaryBase);
  }

  void deberta() {
    for (const char *key : {"pos_att_type", "norm_rel_ebd"}) {
      if (!config.value(key, Json()).is_string())
        continue;
      std::string text = config[key];
      std::erase(text, ' ');
      std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
      config[key] = text;
    }
    if (!config.value("pos_att_type", Json()).is_string())
      return;
    std::string text = std::exchange(config["pos_att_type"], Json::array());
    for (auto part : std::views::split(text, '|'))
      config["pos_att_type"].push_back(std::string(part.begin(), part.end()));
  }

private:
  /// The flat key of a rotary embedding's base, and its default.
  struct Base {
    const char *key;
    double fallback;
  };

  Json take(const char *key) {
    Json value = config.value(key, Json());
    config.erase(key);
    return value;
  }

  int64_t getCount(const char *key, int64_t fallback, int64_t least) const {
    Json count = config.value(key, Json(fallback));
    if (!count.is_number_integer() || count < least || count > INT32_MAX)
      throw badInput("{} is {:.80}, and Kiln needs a whole number from {} on", key,
                     count.dump(-1, ' ', false, Json::error_handler_t::replace), least);
    return count.get<int64_t>();
  }

  /// An override of any of `sources`, the keys that `slides` reads, replaces the stored types.
  void deriveLayerTypes(int64_t usualLayers, std::initializer_list<const char *> sources,
                        const std::function<bool(int64_t)> &slides) {
    constexpr int64_t maxDerivedLayers = 4096;
    Json types = config.value("layer_types", Json());
    if (types.is_null() ||
        std::ranges::any_of(sources, [&](const char *key) { return overrides.contains(key); })) {
      Json layers = config.value("num_hidden_layers", Json(usualLayers));
      types = Json::array();
      for (int64_t i = 0; layers.is_number_integer() && layers > i && i < maxDerivedLayers; ++i)
        types.push_back(slides(i) ? slidingAttention : fullAttention);
    }
    // An override cannot give a list, so one that removes layers removes their types too.
    Json fewer = overrides.value("num_hidden_layers", Json());
    if (types.is_array() && fewer.is_number_unsigned() && fewer < types.size())
      types.erase(types.begin() + fewer.get<int64_t>(), types.end());
    config["layer_types"] = types;
  }

  void completeRotary(Json &section, Base base) const {
    if (section.is_null())
      section = Json::object();
    if (!section.is_object())
      return;
    section.emplace("rope_type", section.value("type", Json("default")));
    if (!section.contains("rope_theta") || overrides.contains(base.key))
      section["rope_theta"] = config.value(base.key, Json(base.fallback));
  }

  void deriveRotary(double fallback) {
    Json section = take("rope_scaling");
    if (section.empty())
      section = config.value("rope_parameters", Json());
    completeRotary(section, {"rope_theta", fallback});
    config["rope_parameters"] = section;
  }

  /// `scaling` changes only the layers without a window.
  void deriveRotaryByType(Base full, Base sliding, const Json &scaling = {}) {
    Json sections = config.value("rope_parameters", Json());
    if (!sections.is_null() && !sections.is_object())
      return;
    completeRotary(sections[fullAttention], full);
    completeRotary(sections[slidingAttention], sliding);
    if (scaling.is_object() && sections[fullAttention].is_object())
      sections[fullAttention].update(scaling);
    else if (!scaling.is_null())
      sections[fullAttention] = scaling;
    config["rope_parameters"] = sections;
  }

  Json &config;
  const Json &overrides;
};

} // namespace

void deriveSettings(Json &config, std::string_view family, const Json &overrides) {
  Deriver derive(config, overrides);
  if (family == "modernbert")
    derive.modernBert();
  else if (family == "gemma3_text")
    derive.gemma3();
  else if (family == "qwen3")
    derive.qwen3();
  else if (family == "nomic_bert")
    derive.portedEncoder(1000);
  else if (family == "gte")
    derive.portedEncoder(160000);
  else if (family == "deberta-v2")
    derive.deberta();
}

} // namespace kiln
