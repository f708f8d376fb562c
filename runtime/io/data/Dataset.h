// Resolves --dataset_name: a dataset with splits, on the hub or in a local directory.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/data/DataSource.h"
#include "runtime/io/hub/RepositoryFiles.h"

namespace kiln {

enum class Split { Train, Validation, Test };

class Dataset {
public:
  /// Lists the files and downloads only the dataset card. --revision and --subfolder apply to the
  /// model, so they are ignored here.
  Dataset(const DatasetName &name, HubFlags hub);

  bool has(Split split) const { return !filesOf(split).empty(); }

  /// Downloads the split. If it does not exist, throws an error that lists the available splits.
  DataSource open(Split split, const DataOptions &options) const;

private:
  void chooseDeclaredFiles(const Json &configs, std::span<const std::string> files);
  void chooseFilesByName(std::span<const std::string> files);
  std::vector<std::string> filesOf(Split split) const;

  DatasetName name;
  RepositoryFiles repository;
  /// The files of each split, under the name that the dataset gives it.
  std::map<std::string, std::vector<std::string>> splits;
  ClassNames classNames;
};

/// Returns `trainFile` if it is given, or else the training split of `dataset` if that is given.
std::optional<DataSource> findTrainingData(const std::filesystem::path &trainFile,
                                           const DatasetName &dataset, const DataOptions &options,
                                           const HubFlags &hub);

} // namespace kiln
