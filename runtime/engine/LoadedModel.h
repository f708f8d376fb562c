// An artifact that is ready to run, with the weights and the tokenizer that the flags select.
#pragma once

#include "runtime/engine/Forward.h"
#include "runtime/engine/LoadOptions.h"
#include "runtime/engine/ModelSources.h"
#include "runtime/mesh/DeviceMesh.h"

namespace kiln {

/// Throws for an artifact that only `kiln.optimize` can use.
void requireRunnable(const Artifact &artifact);

/// Throws for an imported model without a task, which has no loss.
void requireTrainable(const Artifact &artifact);

class LoadedModel {
public:
  /// The arguments must outlive the model. The tokenizer and the weights load concurrently.
  LoadedModel(const Artifact &artifact, const LoadOptions &options, bool withTokenizer);

  const pef::ProgramT &program() const { return deviceMesh.program(); }
  const Artifact &artifact() const { return file; }
  DeviceMesh &mesh() { return deviceMesh; }
  /// The artifact's description, with what a bound checkpoint changes in it.
  const pef::ModelT &description() const { return described; }
  /// The checkpoint that was bound, unless the weights are the artifact's.
  const std::optional<ModelDirectory> &checkpoint() const { return boundCheckpoint; }
  /// The files that the tokenizer comes from, whether or not it was loaded.
  const std::vector<TokenizerFile> &tokenizerFiles() const { return tokenizerSource.files; }

  /// For an image or audio model, reads the processor's files and config.json.
  const TokenizerFileReader &processorFiles() const { return readProcessorFile; }
  /// Loads the tokenizer if the constructor did not. A second call does nothing.
  void loadTokenizer();
  const Tokenizer &tokenizer() const { return *loadedTokenizer; }
  /// Runs the Predict entry point if the artifact has one, and otherwise Forward.
  Forward &forward() { return *entry; }
  const Forward &forward() const { return *entry; }
  /// Always runs the Forward entry point, whose output matches `forward` in `transformers`.
  Forward &plainForward();
  const Feed &feed() const { return entry->feed(); }
  /// The truncation length for text: --max_seq_length, or else the checkpoint's own limit.
  uint32_t maxSeqLength() const { return textLength; }
  /// The maximum length of a row of input tensors, to which the tokenizer's limit does not apply.
  uint32_t maxRowLength() const { return rowLength; }

  /// Throws if some parameters are still randomly initialized, because the output would be random.
  void requireTrainedWeights() const;
  /// Records that all weights have since been trained or loaded.
  void markTrained() { randomParameters.clear(); }

private:
  void loadWeights(const LoadOptions &options, bool ignoresMismatchedSizes);
  void reinitializeParameters(uint64_t seed);

  const Artifact &file;
  DeviceMesh deviceMesh;
  std::optional<ModelDirectory> boundCheckpoint;
  pef::ModelT described;
  NamedTokenizerFiles tokenizerSource;
  TokenizerFileReader readProcessorFile;
  uint32_t textLength, rowLength;
  std::vector<std::string> randomParameters;
  std::optional<Tokenizer> loadedTokenizer;
  /// `plainEntry` is created on demand, and only if `entry` runs Predict.
  std::optional<Forward> entry, plainEntry;
};

} // namespace kiln
