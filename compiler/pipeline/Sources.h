// The files that a compile reads: the config, the tokenizer and the weights.
#pragma once

#include "compiler/frontend/Config.h"
#include "runtime/device/ParameterSource.h"
#include "runtime/io/hub/HubOptions.h"
#include "runtime/io/model/ModelDirectory.h"

#include <map>

namespace kiln {

struct SourceSettings {
  /// With only a config, the weights are randomly initialized.
  std::optional<std::string> modelNameOrPath;
  std::optional<std::string> configName;
  std::string configOverrides;
  std::optional<std::string> tokenizerName;
  /// The user's claim that the tokenizer is uncased, which is checked.
  std::optional<bool> doLowerCase;
  HubFlags hub;
  bool ignoreMismatchedSizes = false;
  /// Seeds the parameters that are randomly initialized.
  uint64_t seed = 0;

  /// False for an exported program with no task.
  bool isGiven() const { return modelNameOrPath || configName; }
};

class Sources {
public:
  explicit Sources(SourceSettings given);

  /// The checkpoint's name, or else the config's.
  std::string getName() const;
  bool hasCheckpoint() const { return settings.modelNameOrPath.has_value(); }
  const SourceSettings &getSettings() const { return settings; }
  const HubOptions &getHub() const { return hub; }
  const ModelDirectory &getDirectory() const { return directory; }
  JsonFile readConfigFile() const;
  /// None if the model has no tokenizer.
  const std::vector<TokenizerFile> &getTokenizerFiles() const { return tokenizerFiles; }

  /// The files that the artifact embeds, by name, checked against the flags and the model.
  std::map<std::string, std::string> collectFiles(const pef::ProgramT &program, Phase phase) const;

  /// The checkpoint's tensors, or random ones if there is only a config. Records in `program` which
  /// parameters are randomly initialized.
  std::unique_ptr<ParameterSource> openParameters(pef::ProgramT &program) const;

private:
  void checkTokenizer(const pef::ModelT &model) const;

  SourceSettings settings;
  HubOptions hub;
  /// The checkpoint, or else the directory of the config.
  ModelDirectory directory;
  std::vector<TokenizerFile> tokenizerFiles;
};

} // namespace kiln
