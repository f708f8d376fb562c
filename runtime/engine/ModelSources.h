// Chooses between the weights and files embedded in an artifact and those that a run's flags name.
#pragma once

#include "runtime/engine/LoadOptions.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Artifact.h"

namespace kiln {

struct NamedTokenizerFiles {
  std::vector<TokenizerFile> files;
  /// The directory, hub model or artifact that they came from.
  std::string source;
  /// Embedded files were already checked against the model at compile time.
  bool isEmbedded = false;
};

/// The tokenizer's files that an artifact embeds.
std::vector<TokenizerFile> readTokenizerFiles(const Artifact &artifact);

class ModelSources {
public:
  /// The arguments must outlive this.
  ModelSources(const Artifact &artifact, const LoadOptions &options);

  /// The checkpoint to bind, unless the artifact already embeds it.
  const std::optional<ModelDirectory> &checkpoint() const { return toBind; }

  NamedTokenizerFiles findTokenizer() const;

  /// Reads the file from the bound checkpoint. The artifact's copy is used only if the checkpoint
  /// has no such settings at all.
  std::optional<std::string> readProcessorFile(std::string_view name) const;

  /// `--ignore_mismatched_sizes` at compile time applies only to the checkpoint given at compile
  /// time.
  bool ignoresMismatchedSizes() const;

private:
  void requireOwnWeights() const;
  ModelDirectory open(const std::string &name) const;
  bool isEmbedded(std::string_view compiledName, const std::string &name) const;

  const Artifact &artifact;
  const pef::SourcesT &compiled;
  const LoadOptions &options;
  std::optional<ModelDirectory> toBind;
};

} // namespace kiln
