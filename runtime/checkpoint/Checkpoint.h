// The weights of a model folder, in one safetensors file or in shards.
#pragma once

#include "runtime/checkpoint/SafetensorsFile.h"
#include "runtime/hub/ModelFolder.h"

#include <map>

namespace kiln {

class Checkpoint {
public:
  struct Entry {
    const Tensor *tensor;
    const MappedFile *file;
  };

  /// Maps model.safetensors, or the shards that model.safetensors.index.json lists.
  explicit Checkpoint(const ModelFolder &folder);

  /// By their stored names.
  const std::map<std::string, Entry> &entries() const { return entriesByName; }

private:
  void mapShards(const ModelFolder &folder, const std::filesystem::path &indexPath);

  std::map<std::string, SafetensorsFile> files;
  std::map<std::string, Entry> entriesByName;
};

} // namespace kiln
