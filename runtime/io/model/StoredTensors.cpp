// Matches names as `from_pretrained` does, and accounts for the tensors that are left over.
#include "runtime/io/model/StoredTensors.h"

#include <set>

namespace kiln {

/// Replaces a legacy suffix of a tensor's name with the current one.
static std::string modernName(const std::string &name) {
  constexpr std::pair<std::string_view, std::string_view> renamings[] = {
      {".gamma", ".weight"},
      {".beta", ".bias"},
      {".weight_g", ".parametrizations.weight.original0"},
      {".weight_v", ".parametrizations.weight.original1"}};
  for (auto [old, modern] : renamings)
    if (name.ends_with(old))
      return name.substr(0, name.size() - old.size()).append(modern);
  return name;
}

std::string StoredTensors::keyOf(const std::string &name) const {
  std::string key = modernName(stripWrapperPrefixes(name));
  return key.starts_with(prefix + ".") ? key.substr(prefix.size() + 1) : key;
}

/// The parameter's own names, followed by those of the tensors that are tied to it.
std::vector<std::string> StoredTensors::keysOf(const pef::ParameterT &parameter) const {
  std::vector<std::string> keys = {keyOf(parameter.name)};
  for (const auto *names : {&parameter.stored_names, &parameter.aliases})
    for (const std::string &name : *names)
      keys.push_back(keyOf(name));
  return keys;
}

void StoredTensors::add(const std::string &name, Checkpoint::Entry entry, Renamings renamings) {
  if (renamings.empty()) {
    // A tensor stored under the current name wins over one that is renamed to it.
    if (std::string key = keyOf(name); !entries.contains(key) || modernName(name) == name)
      entries[key] = entry;
    return;
  }
  const auto &[stored, names] = std::tie(renamings[0]->stored, renamings[0]->names);
  size_t position = ("." + name + ".").find("." + stored + ".");
  if (position == std::string::npos)
    return add(name, entry, renamings.subspan(1));

  const Tensor &whole = *entry.tensor;
  if (names.size() > 1 && (whole.shape.empty() || whole.shape[0] % std::ssize(names) != 0))
    throw badInput("tensor '{:.200}' of the checkpoint '{}' has the shape {}, which does not split "
                   "into {} parts; check its config.json",
                   whole.name, root.name(), shapeText(whole.shape), names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (names.size() > 1) {
      Tensor &part = parts.emplace_back(whole);
      part.shape[0] /= std::ssize(names);
      size_t bytes = whole.bytes.size() / names.size();
      part.bytes = whole.bytes.subspan(i * bytes, bytes);
      entry.tensor = &part;
    }
    add(std::string(name).replace(position, stored.size(), names[i]), entry, renamings.subspan(1));
  }
}

StoredTensors::StoredTensors(const ModelDirectory &directory, const pef::ModelT &model)
    : root(directory.root), prefix(model.prefix) {
  for (const auto &[name, entry] : checkpoints.emplace_back(directory.base).entries())
    add(name, entry, model.renamings);
  if (!directory.adapter)
    return;
  adapter.emplace(directory.transformer, *directory.adapter);
  if (model.lora)
    adapter->keepFactorsApart(*model.lora);
  for (const auto &[name, change] : adapter->changes())
    changes[keyOf(name)] = &change;
}

void StoredTensors::addSubdirectory(const std::string &subdirectory) {
  for (const auto &[name, entry] : checkpoints.emplace_back(root.subfolder(subdirectory)).entries())
    entries[fmt::format("{}/{}", subdirectory, name)] = entry;
}

const Tensor *StoredTensors::find(const std::string &name) const {
  auto found = entries.find(keyOf(name));
  return found == entries.end() ? nullptr : found->second.tensor;
}

StoredTensors::Match StoredTensors::find(const pef::ParameterT &parameter) const {
  Match match;
  for (const std::string &key : keysOf(parameter)) {
    if (auto found = entries.find(key); !match.entry.tensor && found != entries.end())
      match.entry = found->second;
    if (auto found = changes.find(key); !match.change && found != changes.end())
      match.change = found->second;
  }
  if (!match.entry.tensor && !parameter.fallback.empty() && find(parameter.fallback))
    match.entry = entries.at(keyOf(parameter.fallback));
  if (match.change && match.change->replacement)
    match.entry = {match.change->replacement, nullptr};
  return match;
}

bool StoredTensors::breaksTie(const pef::ParameterT &parameter) const {
  if (parameter.aliases.empty())
    return false;
  // PEFT updates the module that it wraps, but not a module that was tied to it.
  Match match = find(parameter);
  return match.change || std::ranges::any_of(parameter.aliases, [&](const std::string &alias) {
           const Tensor *own = match.entry.tensor, *tied = find(alias);
           return tied && own && tied->bytes.data() != own->bytes.data() &&
                  (tied->type != own->type || !std::ranges::equal(tied->bytes, own->bytes));
         });
}

/// "encoder" for "encoder.layer.0.output.dense.weight".
static std::string topModuleOf(const std::string &key) { return key.substr(0, key.find('.')); }

/// A name without its layer numbers and its ".weight" or ".bias". The config decides how many
/// layers there are and which have a bias, so `transformers` also ignores extra layers and biases.
static std::string namePatternOf(std::string key) {
  std::erase_if(key, [](char letter) { return letter >= '0' && letter <= '9'; });
  return key.ends_with(".weight") || key.ends_with(".bias") ? key.substr(0, key.rfind('.')) : key;
}

/// Buffers that the model computes itself, and the mask token of masked-image pretraining.
static bool isIgnoredTensor(const std::string &key) {
  return key == "embeddings.position_ids" || key == "embeddings.token_type_ids" ||
         key == "embeddings.mask_token" || key.ends_with("inv_freq");
}

void StoredTensors::rejectUnexpectedTensors(const pef::Tables<pef::ParameterT> &parameters) const {
  std::set<std::string> used, patterns, modules, baseModules;
  for (const auto &parameter : parameters)
    for (const std::string &key : keysOf(*parameter)) {
      used.insert(key);
      patterns.insert(namePatternOf(key));
      modules.insert(topModuleOf(key));
      if (!parameter->in_head && parameter->aliases.empty())
        baseModules.insert(topModuleOf(key));
    }
  // A module that the model lacks entirely is the head of another task, and is ignored.
  for (const auto &[key, entry] : entries)
    if (baseModules.contains(topModuleOf(key)) && !patterns.contains(namePatternOf(key)) &&
        !isIgnoredTensor(key))
      throw badInput(
          "the checkpoint '{}' has the tensor '{:.200}', which the model described by its "
          "config.json does not have. It was probably saved by custom code; remove the tensor "
          "if it does not matter",
          root.name(), entry.tensor->name);

  bool changesAny =
      std::ranges::any_of(changes, [&](auto &one) { return used.contains(one.first); });
  for (const auto &[key, change] : changes)
    if (!used.contains(key) && (!changesAny || modules.contains(topModuleOf(key))))
      throw badInput("the adapter '{}' changes '{:.200}', which the model lacks. Check its base "
                     "model and --task_name",
                     root.name(), key);
}

} // namespace kiln
