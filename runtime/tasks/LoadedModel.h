// An artifact made ready to run, with the weights and the tokenizer that the flags choose.
#pragma once

#include "runtime/hub/ModelFolder.h"
#include "runtime/mesh/Team.h"
#include "runtime/tasks/Classes.h"
#include "runtime/tasks/Forward.h"
#include "runtime/tasks/RunOptions.h"
#include "runtime/text/Tokenizer.h"

namespace kiln {

/// The tokenizer's files in a folder or on the hub; none if it has no vocabulary.
std::vector<TokenizerFile> readTokenizerFiles(const ModelFolder &folder);

/// Throws, with the compile command that would serve, for a flag that contradicts the artifact.
void requireMatchingFlags(const pef::ProgramT &program, const RunOptions &options);

class LoadedModel {
public:
  /// The arguments must outlive the model. The tokenizer loads while the weights do.
  LoadedModel(const Artifact &artifact, const RunOptions &options, bool withTokenizer);

  const pef::ProgramT &program() const { return ranks.program(); }
  Team &team() { return ranks; }
  /// The checkpoint that was bound, unless the weights are the artifact's.
  const std::optional<ModelFolder> &checkpoint() const { return boundCheckpoint; }
  /// The files that the tokenizer comes from, whether or not it was loaded.
  std::vector<TokenizerFile> tokenizerFiles() const { return findTokenizerFiles().first; }
  /// For a model of images or sound: its processor's files and config.json.
  const TokenizerFileReader &processorFiles() const { return readProcessorFile; }
  /// For a model that was made without its tokenizer. A second call does nothing.
  void loadTokenizer();
  const Tokenizer &tokenizer() const { return *loadedTokenizer; }
  /// Those of a classifier.
  const Classes &classes() const { return chosenClasses; }
  /// Runs "predict" if the artifact has it and the input is not tensors, and otherwise "forward".
  Forward &forward() { return *entry; }
  const Forward &forward() const { return *entry; }
  /// Runs "forward", which gives what the model's `forward` in `transformers` does.
  Forward &plainForward();
  const Feed &feed() const { return entry->feed(); }
  /// The artifact's, unless --max_seq_length is lower.
  uint32_t maxSeqLength() const { return maxLength; }

private:
  Team ranks;
  std::optional<ModelFolder> boundCheckpoint;
  /// The files, and the name of their source.
  std::function<std::pair<std::vector<TokenizerFile>, std::string>()> findTokenizerFiles;
  TokenizerFileReader readProcessorFile;
  uint32_t maxLength;
  Classes chosenClasses;
  std::optional<Tokenizer> loadedTokenizer;
  /// The second is made on demand, where the first runs "predict".
  std::optional<Forward> entry, plainEntry;
};

} // namespace kiln
