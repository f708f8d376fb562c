// The weights of a model folder: safetensors or PyTorch's own format, in one file or in shards.
#pragma once

#include "runtime/checkpoint/SafetensorsFile.h"
#include "runtime/checkpoint/TorchFile.h"
#include "runtime/hub/ModelFolder.h"

#include <map>

namespace kiln {

class Checkpoint {
public:
  struct Entry {
    const Tensor *tensor;
    /// Null for a tensor that is not mapped.
    const MappedFile *file;
  };
  using Entries = std::map<std::string, Entry>;

  /// Maps model.safetensors or pytorch_model.bin, or the shards that the index of either lists.
  explicit Checkpoint(const ModelFolder &folder);

  /// By their stored names.
  const Entries &entries() const { return entriesByName; }

private:
  Entries mapFile(const ModelFolder &folder, const std::string &name);
  void mapShards(const ModelFolder &folder, const std::filesystem::path &indexPath);

  std::deque<SafetensorsFile> safetensorsFiles;
  std::deque<TorchFile> torchFiles;
  Entries entriesByName;
};

} // namespace kiln
