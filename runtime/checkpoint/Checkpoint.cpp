// Finds a folder's weight files in the order in which `transformers` looks for them.
#include "runtime/checkpoint/Checkpoint.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"

namespace kiln {

Checkpoint::Checkpoint(const ModelFolder &folder) {
  constexpr const char *whole = "model.safetensors";
  if (!folder.find(whole)) {
    if (std::optional<std::filesystem::path> index = folder.find("model.safetensors.index.json")) {
      mapShards(folder, *index);
      return;
    }
    if (folder.contains("pytorch_model.bin") || folder.contains("pytorch_model.bin.index.json"))
      throw badInput(
          "the model '{}' has its weights only as pytorch_model.bin, which Kiln does not "
          "read; load it in `transformers` and call `save_pretrained`, which writes {}",
          folder.name(), whole);
  }
  const SafetensorsFile &file =
      files.try_emplace(whole, folder.require(whole), "checkpoint").first->second;
  for (const Tensor &tensor : file.tensors())
    entriesByName[tensor.name] = {&tensor, &file.file()};
}

void Checkpoint::mapShards(const ModelFolder &folder, const std::filesystem::path &indexPath) {
  Json index = parseJson(readFile(indexPath, "checkpoint index", SafetensorsFile::maxHeaderBytes),
                         indexPath.string());
  auto shards = index.find("weight_map");
  if (shards == index.end() || !shards->is_object())
    throw badInput("checkpoint index '{}' has no \"weight_map\" object", indexPath.string());
  for (const auto &[name, value] : shards->items()) {
    if (!value.is_string())
      throw badInput("checkpoint index '{}' gives no file name for tensor '{:.200}'",
                     indexPath.string(), name);
    auto shard = value.get<std::string>();
    if (!files.contains(shard))
      files.try_emplace(shard, folder.require(shard), "checkpoint");
    const SafetensorsFile &file = files.at(shard);
    const Tensor *tensor = file.find(name);
    if (!tensor)
      throw badInput("checkpoint index '{}' puts tensor '{:.200}' in {}, which lacks it",
                     indexPath.string(), name, shard);
    entriesByName[name] = {tensor, &file.file()};
  }
}

} // namespace kiln
