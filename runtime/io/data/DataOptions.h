// The flags that settle what a data file leaves open.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace kiln {

/// An empty or absent value stands for a flag that was not given.
struct DataOptions {
  /// --text_column_names, cut at its commas.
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
};

} // namespace kiln
