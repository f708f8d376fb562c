// What --dataset_name names: a data set with splits, on the hub or in a directory.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/data/DataSource.h"
#include "runtime/io/hub/RepositoryFiles.h"

namespace kiln {

enum class Split { Train, Validation, Test };

class Dataset {
public:
  /// Lists the files, and downloads only the card. The flags that choose a model's revision and
  /// directory do not apply.
  Dataset(const DatasetName &name, HubFlags hub);

  bool has(Split split) const { return !filesOf(split).empty(); }

  /// Downloads the split. If there is none, the error lists those that there are.
  DataSource open(Split split, const DataOptions &options) const;

private:
  void chooseDeclaredFiles(const Json &configs, std::span<const std::string> files);
  void chooseFilesByName(std::span<const std::string> files);
  std::vector<std::string> filesOf(Split split) const;

  DatasetName name;
  RepositoryFiles repository;
  /// The files of each split, under the name that the data set gives it.
  std::map<std::string, std::vector<std::string>> splits;
  ClassNames classNames;
};

/// `trainFile` if it is given, and otherwise the training split of `dataset`, if that is.
std::optional<DataSource> findTrainingData(const std::filesystem::path &trainFile,
                                           const DatasetName &dataset, const DataOptions &options,
                                           const HubFlags &hub);

} // namespace kiln
