// Finds a directory's weight files in the order in which `transformers` looks for them.
#include "runtime/io/checkpoint/Checkpoint.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

namespace kiln {

Checkpoint::Checkpoint(const RepositoryFiles &directory, const FileNames &names) {
  for (std::string fileName : names) {
    if (directory.find(fileName)) {
      entriesByName = mapFile(directory, fileName);
      return;
    }
    if (std::optional<std::filesystem::path> index = directory.find(fileName + ".index.json")) {
      mapShards(directory, *index);
      return;
    }
  }
  directory.require(names.front());
}

bool Checkpoint::isIn(const RepositoryFiles &directory) {
  return std::ranges::any_of(modelFiles, [&](const std::string &fileName) {
    return directory.contains(fileName) || directory.contains(fileName + ".index.json");
  });
}

Checkpoint::Entries Checkpoint::mapFile(const RepositoryFiles &directory, const std::string &name) {
  Entries entries;
  if (name.ends_with(".bin")) {
    const TorchFile &file = torchFiles.emplace_back(directory.require(name));
    for (const Tensor &tensor : file.tensors())
      entries[tensor.name] = {&tensor, file.fileOf(tensor)};
  } else {
    const SafetensorsFile &file =
        safetensorsFiles.emplace_back(directory.require(name), "checkpoint");
    for (const Tensor &tensor : file.tensors())
      entries[tensor.name] = {&tensor, &file.file()};
  }
  return entries;
}

void Checkpoint::mapShards(const RepositoryFiles &directory,
                           const std::filesystem::path &indexPath) {
  Json index = parseJson(readFile(indexPath, "checkpoint index", SafetensorsFile::maxHeaderBytes),
                         indexPath.string());
  auto shards = index.find("weight_map");
  if (shards == index.end() || !shards->is_object())
    throw badInput("checkpoint index '{}' has no \"weight_map\" object", indexPath.string());
  std::map<std::string, Entries> files;
  for (const auto &[name, value] : shards->items()) {
    if (!value.is_string())
      throw badInput("checkpoint index '{}' gives no file name for tensor '{:.200}'",
                     indexPath.string(), name);
    auto shard = value.get<std::string>();
    if (!files.contains(shard))
      files[shard] = mapFile(directory, shard);
    if (!files[shard].contains(name))
      throw badInput("checkpoint index '{}' puts tensor '{:.200}' in {}, which does not contain it",
                     indexPath.string(), name, shard);
    entriesByName[name] = files[shard][name];
  }
}

std::string stripWrapperPrefixes(std::string name) {
  constexpr std::string_view compiled = "_orig_mod.", distributed = "module.";
  for (size_t place = 0; (place = name.find(compiled, place)) != name.npos;)
    name.erase(place, compiled.size());
  return name.starts_with(distributed) ? name.substr(distributed.size()) : name;
}

} // namespace kiln
