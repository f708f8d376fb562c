// An artifact made ready to run, with the weights and the tokenizer that the flags choose.
#pragma once

#include "runtime/device/Device.h"
#include "runtime/tasks/Forward.h"
#include "runtime/tasks/RunOptions.h"
#include "runtime/text/Tokenizer.h"

namespace kiln {

class ModelFolder;

/// The tokenizer's files in a folder or on the hub; none if it has no vocabulary.
std::vector<TokenizerFile> readTokenizerFiles(const ModelFolder &folder);

/// Throws, with the compile command that would serve, for a flag that contradicts the artifact.
void requireMatchingFlags(const pef::ProgramT &program, const RunOptions &options);

class LoadedModel {
public:
  /// `artifact` must outlive the model. The tokenizer loads while the weights do.
  LoadedModel(const Artifact &artifact, const RunOptions &options, bool withTokenizer);

  const pef::ProgramT &program() const { return device.program(); }
  const Tokenizer &tokenizer() const { return *loadedTokenizer; }
  Forward &forward() { return *entry; }
  const Feed &feed() const { return entry->feed(); }
  /// The artifact's, unless --max_seq_length is lower.
  uint32_t maxSeqLength() const { return maxLength; }

private:
  Device device;
  uint32_t maxLength;
  std::optional<Tokenizer> loadedTokenizer;
  std::optional<Forward> entry;
};

} // namespace kiln
