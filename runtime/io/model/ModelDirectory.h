// Finds the parts of a pretrained model. sentence-transformers may keep the transformer in a
// subdirectory, and a PEFT adapter may keep the weights in another model altogether.
#pragma once

#include "runtime/io/config/ConfigObject.h"
#include "runtime/io/hub/RepositoryFiles.h"
#include "runtime/io/tokenizer/Tokenizer.h"

#include <string>

namespace kiln {

/// An entry of sentence-transformers' modules.json.
struct ListedModule {
  ConfigObject entry;
  /// "Pooling" for "sentence_transformers.models.Pooling". Another package's class keeps its name.
  std::string type;
  std::string path;
};

/// The config of a model with its adapter, such as its labels. It cannot be called config.json,
/// because `transformers` would then look for the base model's weights beside it.
constexpr const char *adaptedConfigName = "adapted_config.json";

struct ModelDirectory {
  /// `name` is a directory or a name on the hub.
  static ModelDirectory open(const std::string &name, const HubOptions &hub);

  const std::string &name() const { return root.name(); }

  /// An adapter's own tokenizer, or else its base model's. None if there is no vocabulary.
  std::vector<TokenizerFile> readTokenizerFiles() const;
  /// Reads a processor config, a generation config or config.json, looking in the same two places.
  std::optional<std::string> readProcessorFile(std::string_view name) const;

  /// Holds modules.json and the modules' directories.
  RepositoryFiles root;
  /// Holds the transformer's own files, or the adapter's.
  RepositoryFiles transformer;
  /// Holds the weights.
  RepositoryFiles base;
  /// Empty without a modules.json.
  std::vector<ListedModule> modules;
  /// adapter_config.json.
  std::optional<ConfigObject> adapter;
};

struct JsonFile {
  Json contents;
  /// The file's name in error messages.
  std::string path;
};

JsonFile readJsonFile(const std::filesystem::path &path);

/// A JSON file of `directory`, if it exists.
std::optional<JsonFile> readJsonFile(const RepositoryFiles &directory, const std::string &name);

/// Reads a JSON file and checks it against a key table. A missing file reads as an empty object.
ConfigObject readConfigFile(const RepositoryFiles &directory, const std::string &name,
                            std::string_view table);

/// Whether a file with this name would be read as part of a model: config, weights or tokenizer.
bool isModelFileName(const std::string &name);

/// Whether training or evaluation writes a results file with this name to --output_dir.
bool isResultFileName(const std::string &name);

} // namespace kiln
