// The files that a compile reads: the config, the tokenizer and the weights.
#pragma once

#include "compiler/frontend/Config.h"
#include "compiler/options/CompileOptions.h"
#include "runtime/device/ParameterSource.h"
#include "runtime/io/model/ModelDirectory.h"

#include <map>

namespace kiln {

class Sources {
public:
  explicit Sources(const CompileOptions &options);

  /// The checkpoint's name, or else the config's.
  std::string getName() const;
  Config readConfig() const;
  /// None if the model has no tokenizer.
  const std::vector<TokenizerFile> &getTokenizerFiles() const { return tokenizerFiles; }

  /// The files that the artifact embeds, by name, checked against the flags and the model.
  std::map<std::string, std::string> collectFiles(const pef::ProgramT &program) const;

  /// The checkpoint's tensors, or fresh ones if there is only a config. Notes in `program` which
  /// parameters are drawn.
  std::unique_ptr<ParameterSource> openParameters(pef::ProgramT &program) const;

private:
  void checkTokenizer(const pef::ModelT &model) const;

  const CompileOptions &options;
  HubOptions hub;
  /// The checkpoint, or else the directory of the config.
  ModelDirectory directory;
  std::vector<TokenizerFile> tokenizerFiles;
};

} // namespace kiln
