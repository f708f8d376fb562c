// The flags that say how to read a data file when that cannot be inferred.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kiln {

/// An empty or absent value means that the flag was not given.
struct DataOptions {
  /// --text_column_names, split at commas.
  std::vector<std::string> textColumns;
  /// --label_column_name.
  std::string labelColumn;
  std::string encoding;
  std::optional<char> delimiter;
  std::optional<bool> header;
};

/// --dataset_name and --dataset_config_name.
struct DatasetName {
  std::string name, config;
  /// The config to use if none is given and the dataset has this one.
  std::string preferredConfig;
  /// Chooses among several validation and test splits, such as MNLI's "_matched".
  std::string splitSuffix;
};

} // namespace kiln
