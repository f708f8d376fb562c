// The weights of a model directory: safetensors or PyTorch's own format, in one file or in shards.
#pragma once

#include "runtime/io/checkpoint/Safetensors.h"
#include "runtime/io/checkpoint/TorchFile.h"
#include "runtime/io/hub/RepositoryFiles.h"

#include <array>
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

  /// The names of the files that may hold the weights, in order of preference.
  using FileNames = std::array<const char *, 2>;
  static constexpr FileNames modelFiles = {"model.safetensors", "pytorch_model.bin"};
  static constexpr FileNames adapterFiles = {"adapter_model.safetensors", "adapter_model.bin"};

  /// Maps one of the files, or the shards that its index lists.
  explicit Checkpoint(const RepositoryFiles &directory, const FileNames &names = modelFiles);

  /// Whether the directory holds a model's weights.
  static bool isIn(const RepositoryFiles &directory);

  /// The tensors, by their names in the checkpoint.
  const Entries &entries() const { return entriesByName; }

private:
  Entries mapFile(const RepositoryFiles &directory, const std::string &name);
  void mapShards(const RepositoryFiles &directory, const std::filesystem::path &indexPath);

  std::deque<SafetensorsFile> safetensorsFiles;
  std::deque<TorchFile> torchFiles;
  Entries entriesByName;
};

/// Removes the prefixes that `torch.compile` and DistributedDataParallel add to a tensor's name.
std::string stripWrapperPrefixes(std::string name);

} // namespace kiln
