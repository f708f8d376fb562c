// Decides between what an artifact embeds and what a run's flags name.
#pragma once

#include "runtime/engine/LoadOptions.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Artifact.h"

namespace kiln {

struct NamedTokenizerFiles {
  std::vector<TokenizerFile> files;
  /// Their directory, hub model or artifact.
  std::string source;
  /// The compile has checked these against the model.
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

  /// The checkpoint's file. The artifact's stands in only for a processor that it lacks.
  std::optional<std::string> readProcessorFile(std::string_view name) const;

  /// The compile's --ignore_mismatched_sizes applies only to the checkpoint that it was given for.
  bool ignoresMismatchedSizes() const;

private:
  ModelDirectory open(const std::string &name) const;
  bool isEmbedded(std::string_view compiledName, const std::string &name) const;

  const Artifact &artifact;
  const pef::SourcesT &compiled;
  const LoadOptions &options;
  std::optional<ModelDirectory> toBind;
};

} // namespace kiln
