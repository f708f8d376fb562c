// An artifact made ready to run, with the weights and the tokenizer that the flags choose.
#pragma once

#include "runtime/engine/Forward.h"
#include "runtime/engine/LoadOptions.h"
#include "runtime/engine/ModelSources.h"
#include "runtime/mesh/DeviceMesh.h"

namespace kiln {

class LoadedModel {
public:
  /// The arguments must outlive the model. The tokenizer loads while the weights do.
  LoadedModel(const Artifact &artifact, const LoadOptions &options, bool withTokenizer);

  const pef::ProgramT &program() const { return ranks.program(); }
  const Artifact &artifact() const { return file; }
  DeviceMesh &mesh() { return ranks; }
  /// The artifact's description, with what a bound checkpoint changes in it.
  const pef::ModelT &description() const { return described; }
  /// The checkpoint that was bound, unless the weights are the artifact's.
  const std::optional<ModelDirectory> &checkpoint() const { return boundCheckpoint; }
  /// The files that the tokenizer comes from, whether or not it was loaded.
  const std::vector<TokenizerFile> &tokenizerFiles() const { return tokenizerSource.files; }

  /// For a model of images or audio: its processor's files and config.json.
  const TokenizerFileReader &processorFiles() const { return readProcessorFile; }
  /// For a model that was made without its tokenizer. A second call does nothing.
  void loadTokenizer();
  const Tokenizer &tokenizer() const { return *loadedTokenizer; }
  /// Runs the Predict entry point if the artifact has one, and otherwise Forward.
  Forward &forward() { return *entry; }
  const Forward &forward() const { return *entry; }
  /// Runs Forward, which gives what the model's `forward` in `transformers` does.
  Forward &plainForward();
  const Feed &feed() const { return entry->feed(); }
  /// Where a text is cut: at --max_seq_length, or else at the checkpoint's own limit.
  uint32_t maxSeqLength() const { return textLength; }
  /// The longest row of a tensor, to which the tokenizer's limit does not apply.
  uint32_t maxRowLength() const { return rowLength; }

  /// Throws while the model has parameters that its checkpoint lacked, since it would answer noise.
  void requireTrainedWeights() const;
  /// Says that all weights have been updated or loaded since.
  void noteTraining() { randomParameters.clear(); }

private:
  void loadWeights(const LoadOptions &options, bool ignoresMismatchedSizes);
  void reinitializeParameters(uint64_t seed);

  const Artifact &file;
  DeviceMesh ranks;
  std::optional<ModelDirectory> boundCheckpoint;
  pef::ModelT described;
  NamedTokenizerFiles tokenizerSource;
  TokenizerFileReader readProcessorFile;
  uint32_t textLength, rowLength;
  std::vector<std::string> randomParameters;
  std::optional<Tokenizer> loadedTokenizer;
  /// The second is made on demand, where the first runs Predict.
  std::optional<Forward> entry, plainEntry;
};

} // namespace kiln
