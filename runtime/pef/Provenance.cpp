// Parses recorded values, and folds a model's equal layers into one pattern.
#include "runtime/pef/Provenance.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>

namespace kiln {

Json recordedValue(const pef::SettingT &setting) {
  return parseJson(setting.value, "the artifact's record of " + setting.key);
}

Json recordedValue(const pef::Tables<pef::SettingT> &settings, std::string_view key) {
  const pef::SettingT *setting = pef::findSetting(settings, key);
  return setting ? recordedValue(*setting) : Json();
}

std::vector<std::string> toArguments(const Json &value) {
  std::vector<std::string> words;
  for (const Json &item : value.is_array() ? value : Json::array({value}))
    words.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  return words;
}

std::set<std::string> precisionsIn(const pef::ProvenanceT &provenance) {
  std::set<std::string> names;
  for (const auto &module : provenance.modules)
    if (Json precision = recordedValue(module->settings, "precision"); precision.is_string())
      names.insert(precision.get<std::string>());
  return names;
}

namespace {

/// A path cut around its first numeric part. Without one, it is all `before`.
struct LayerPath {
  std::string before;
  std::optional<uint32_t> layer;
  std::string after;
};

} // namespace

static LayerPath cutAtLayer(const std::string &path) {
  for (size_t start = 0; start < path.size();) {
    size_t end = std::min(path.find('.', start), path.size());
    uint32_t layer = 0;
    auto [last, error] = std::from_chars(path.data() + start, path.data() + end, layer);
    if (error == std::errc() && last == path.data() + end)
      return {path.substr(0, start), layer, path.substr(end)};
    start = end + 1;
  }
  return {path};
}

/// "", "3" or "{0..2,5}".
static std::string formatLayerSet(const std::set<uint32_t> &layers) {
  if (layers.size() < 2)
    return fmt::format("{}", fmt::join(layers, ""));
  std::vector<std::string> runs;
  for (auto next = layers.begin(); next != layers.end();) {
    uint32_t first = *next++;
    uint32_t last = first;
    while (next != layers.end() && *next == last + 1)
      last = *next++;
    runs.push_back(first == last ? fmt::format("{}", first) : fmt::format("{}..{}", first, last));
  }
  return fmt::format("{{{}}}", fmt::join(runs, ","));
}

std::vector<ModuleGroup> groupModules(const pef::ProvenanceT &provenance, bool byOrigin) {
  std::vector<ModuleGroup> groups;
  std::vector<std::set<uint32_t>> layers;
  std::map<std::vector<std::string>, size_t> positions;
  for (const auto &module : provenance.modules) {
    LayerPath path = cutAtLayer(module->path);
    std::vector<std::string> likeness{path.before, path.after, module->op};
    for (const auto &setting : module->settings)
      likeness.insert(likeness.end(),
                      {setting->key, setting->value, byOrigin ? setting->origin : ""});
    auto [position, isNew] = positions.emplace(likeness, groups.size());
    if (isNew) {
      groups.push_back({"", module.get()});
      layers.emplace_back();
    }
    if (path.layer)
      layers[position->second].insert(*path.layer);
  }
  for (size_t i = 0; i < groups.size(); ++i) {
    LayerPath path = cutAtLayer(groups[i].first->path);
    groups[i].pattern = path.before + formatLayerSet(layers[i]) + path.after;
  }
  return groups;
}

} // namespace kiln
