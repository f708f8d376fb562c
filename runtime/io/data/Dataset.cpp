// As in `load_dataset`, the dataset card assigns files to splits. Without one, the file names do.
#include "runtime/io/data/Dataset.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/DatasetCard.h"
#include "runtime/io/data/MediaDirectory.h"
#include "runtime/io/data/Table.h"

#include <fnmatch.h>

#include <set>

namespace kiln {
namespace {

namespace fs = std::filesystem;

/// In the order of Split.
constexpr std::array<std::array<std::string_view, 4>, 3> splitNames{
    {{"train", "training"},
     {"validation", "valid", "dev", "val"},
     {"test", "testing", "eval", "evaluation"}}};

RepositoryFiles openDatasetDirectory(const std::string &name, HubFlags hub) {
  hub.revision = hub.subfolder = "";
  HubOptions options = HubOptions::fromEnvironment(hub);
  options.isDataset = true;
  // The record is only for model files.
  options.record = nullptr;
  return RepositoryFiles::open(name, options);
}

/// A card may give one item where it could give a list.
Json asList(const Json &value) {
  return value.is_array() ? value : value.is_null() ? Json::array() : Json::array({value});
}

Json memberOf(const Json &object, const char *key) {
  return object.contains(key) ? object[key] : Json();
}

std::string configNameOf(const Json &config) {
  Json name = memberOf(config, "config_name");
  return name.is_string() ? name.get<std::string>() : "default";
}

bool matchesGlob(std::string pattern, const std::string &file) {
  // `**/` also matches zero directories. `*` matches a slash only if the pattern contains `**`.
  bool crosses = pattern.find("**") != pattern.npos;
  if (size_t stars = pattern.find("**/"); stars != pattern.npos)
    pattern.erase(stars + 1, 2);
  std::string plain = fs::path(pattern).lexically_normal();
  return ::fnmatch(plain.c_str(), file.c_str(), crosses ? 0 : FNM_PATHNAME) == 0;
}

/// Returns the split name that occurs as a word in `part`, as in "train-00000-of-00002", or "".
std::string splitNamedIn(const std::string &part) {
  constexpr std::string_view separators = "-._ 0123456789";
  for (size_t start = 0, end = 0; start < part.size(); start = end + 1) {
    end = std::min(part.find_first_of(separators, start), part.size());
    for (const auto &names : splitNames)
      if (std::string word = part.substr(start, end - start);
          !word.empty() && std::ranges::count(names, word) > 0)
        return word;
  }
  return "";
}

bool isDataName(const fs::path &file) {
  std::string name = file.filename();
  // These are metadata, or cache files of `Dataset.map`.
  if (name == "state.json" || name.starts_with("dataset_") || name.starts_with("cache-"))
    return false;
  return formatOfName(file) != FileFormat::Unknown || isMediaFile(file, Modality::Image);
}

} // namespace

Dataset::Dataset(const DatasetName &given, HubFlags hub)
    : name(given), repository(openDatasetDirectory(given.name, std::move(hub))) {
  std::vector<std::string> files = repository.listFiles();
  std::erase_if(files, [](const std::string &file) { return !isDataName(file); });
  std::ranges::sort(files, isNaturallyBefore);
  Json card;
  if (std::optional<fs::path> readme = repository.find("README.md"))
    card = readDatasetCard(readFile(*readme, "dataset's card", maxLineBytes), readme->string());

  if (Json configs = asList(memberOf(card, "configs"));
      std::ranges::any_of(configs, [](const Json &config) { return config.is_object(); }))
    chooseDeclaredFiles(configs, files);
  else
    chooseFilesByName(files);
  for (const Json &info : asList(memberOf(card, "dataset_info")))
    if (configNameOf(info) == (name.config.empty() ? "default" : name.config))
      classNames = findClassNames(memberOf(info, "features"));
}

void Dataset::chooseDeclaredFiles(const Json &configs, std::span<const std::string> files) {
  std::vector<std::string> names;
  if (name.config.empty() && std::ranges::count(configs, name.preferredConfig, configNameOf) > 0)
    name.config = name.preferredConfig;
  for (const Json &config : configs) {
    names.push_back(configNameOf(config));
    bool isDefault = configs.size() == 1 || names.back() == "default" ||
                     memberOf(config, "default") == "true" || memberOf(config, "default") == "True";
    if (name.config.empty() && isDefault)
      name.config = names.back();
  }
  auto chosen = std::ranges::find(names, name.config);
  if (chosen == names.end())
    throw badInput("the dataset '{}' has the configs {}; choose one with --dataset_config_name",
                   name.name, quoteNames(names));

  const Json &config = configs[chosen - names.begin()];
  Json directory = memberOf(config, "data_dir");
  std::string prefix = directory.is_string() ? directory.get<std::string>() + "/" : "";
  Json entries = asList(memberOf(config, "data_files"));
  for (const Json &file : entries.empty() ? Json(files) : Json::array())
    if (const auto &path = file.get_ref<const std::string &>(); path.starts_with(prefix)) {
      std::string split = splitNamedIn(fs::path(path).filename());
      splits[split.empty() ? "train" : split].push_back(path);
    }
  for (const Json &entry : entries) {
    Json split = memberOf(entry, "split");
    for (const Json &pattern : asList(entry.is_object() ? memberOf(entry, "path") : entry))
      for (const std::string &file : files)
        if (pattern.is_string() && matchesGlob(prefix + pattern.get<std::string>(), file))
          splits[split.is_string() ? split.get<std::string>() : "train"].push_back(file);
  }
}

void Dataset::chooseFilesByName(std::span<const std::string> files) {
  // Without a card, a config is a directory that holds splits.
  std::map<std::string, decltype(splits)> byConfig;
  for (const std::string &file : files) {
    fs::path path = file;
    auto part = std::ranges::find_if(path, [](auto &one) { return !splitNamedIn(one).empty(); });
    if (part != path.end())
      byConfig[part == path.begin() ? "" : *path.begin()][splitNamedIn(*part)].push_back(file);
  }
  if (byConfig.empty() && !files.empty())
    byConfig[""]["train"].assign(files.begin(), files.end());
  if (byConfig.empty())
    throw badInput(
        "the dataset '{}' has no Parquet file or other table. One that needs a script to "
        "load must be saved with `save_to_disk` first",
        name.name);
  std::vector<std::string> names;
  names.reserve(byConfig.size());
  for (const auto &[config, own] : byConfig)
    names.push_back(config.empty() ? "default" : config);
  if (name.config.empty() && byConfig.contains(name.preferredConfig))
    name.config = name.preferredConfig;
  bool isDefault = name.config.empty() || name.config == "default";
  auto chosen = isDefault && byConfig.size() == 1 ? byConfig.begin()
                                                  : byConfig.find(isDefault ? "" : name.config);
  if (chosen == byConfig.end())
    throw badInput("the dataset '{}' has the configs {}; choose one with --dataset_config_name",
                   name.name, quoteNames(names));
  splits = std::move(chosen->second);
}

std::vector<std::string> Dataset::filesOf(Split split) const {
  std::string suffix = split == Split::Train ? "" : name.splitSuffix;
  for (std::string_view alias : splitNames[static_cast<size_t>(split)]) {
    if (auto found = splits.find(std::string(alias) + suffix); found != splits.end())
      return found->second;
    // Without a card, only the files' names tell such splits apart.
    if (auto found = splits.find(std::string(alias)); found != splits.end()) {
      std::vector<std::string> files = found->second;
      std::erase_if(files, [&](auto &file) { return file.find(suffix) == std::string::npos; });
      return files;
    }
  }
  return {};
}

DataSource Dataset::open(Split split, const DataOptions &options) const {
  std::string_view splitName = splitNames[static_cast<size_t>(split)].front();
  std::vector<std::string> files = filesOf(split), others;
  for (const auto &[other, own] : splits)
    others.push_back(other);
  if (files.empty())
    throw badInput("the dataset '{}' has no split '{}'; it has {}. Give a file with --{}_file",
                   name.name,
                   std::string(splitName) + (split == Split::Train ? "" : name.splitSuffix),
                   others.empty() ? "none" : quoteNames(others), splitName);

  if (std::ranges::any_of(files, isShardName)) {
    std::erase_if(files, [](const std::string &file) { return !isShardName(file); });
    DataSource source{fs::path(name.name) / splitName, options, {}, classNames};
    // The hub names shards after their split, so different prefixes mean different splits.
    std::set<std::string> stems;
    for (const std::string &file : files) {
      std::string stem = fs::path(file).stem();
      stems.insert(stem.substr(0, stem.find_first_of("-0123456789")));
    }
    if (stems.size() > 1 &&
        std::ranges::all_of(stems, [](auto &stem) { return !splitNamedIn(stem).empty(); }))
      throw badInput("the split '{}' of '{}' may be any of {}; give a file with --{}_file",
                     splitName, name.name, quoteNames(std::vector(stems.begin(), stems.end())),
                     splitName);
    for (const std::string &file : files)
      source.shards.push_back(repository.require(file));
    return source;
  }
  if (repository.isLocal() && isMediaFile(files.front(), Modality::Image)) {
    fs::path directory = name.name;
    for (const fs::path &part : fs::path(files.front()).parent_path())
      if (directory /= part; !splitNamedIn(part).empty())
        return {directory, options};
    return {name.name, options};
  }
  if (files.size() > 1)
    throw badInput("the split '{}' of '{}' has the files {}, and Kiln concatenates only Parquet "
                   "and Arrow files; give one with --{}_file",
                   splitName, name.name, quoteNames(files), splitName);
  return {repository.require(files.front()), options};
}

std::optional<DataSource> findTrainingData(const fs::path &trainFile, const DatasetName &dataset,
                                           const DataOptions &options, const HubFlags &hub) {
  if (!trainFile.empty())
    return DataSource{trainFile, options};
  if (dataset.name.empty())
    return std::nullopt;
  return Dataset(dataset, hub).open(Split::Train, options);
}

} // namespace kiln
