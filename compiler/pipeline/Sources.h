// The files that a compile reads: the config, the tokenizer and the weights.
#pragma once

#include "compiler/frontend/Config.h"
#include "compiler/options/CompileOptions.h"
#include "runtime/device/ParameterSource.h"
#include "runtime/hub/ModelFolder.h"

#include <map>

namespace kiln {

class Sources {
public:
  explicit Sources(const CompileOptions &options);

  /// The checkpoint's name, or else the config's.
  std::string getName() const;
  Config readConfig() const;
  /// The tokenizer's files by name, checked against the flags and the model. None if it has none.
  std::map<std::string, std::string> readTokenizer(const pef::ModelT &model) const;
  /// The checkpoint's tensors, or fresh ones if there is only a config.
  std::unique_ptr<ParameterSource> openParameters(const pef::ProgramT &program) const;

private:
  const CompileOptions &options;
  HubOptions hub;
  /// The checkpoint, or else the folder of the config.
  ModelFolder folder;
};

} // namespace kiln
