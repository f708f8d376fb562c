// The files and tensors that training must save besides the trained parameters, so that the output
// is still a sentence-transformers directory. A training artifact stores them as File segments.
#pragma once

#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Artifact.h"

#include <map>

namespace kiln {

struct SentenceTransformerFiles {
  /// The result is empty unless the directory has a modules.json, or the program is an embedder.
  static SentenceTransformerFiles collect(const ModelDirectory &directory,
                                          const pef::ProgramT &program);
  static SentenceTransformerFiles load(const Artifact &artifact);

  /// Writes the modules of an embedder as it was compiled, whose flags may have changed or added
  /// some. `width` is that of the transformer's output.
  void describeEmbedder(const pef::EmbeddingT &embedding, size_t width, uint32_t maxLength);

  /// Adds them to an artifact's files, by segment name.
  void store(std::map<std::string, std::string> &segments) const;

  /// modules.json and the modules' own files, keyed by path. The transformer is at the root.
  std::map<std::string, std::string> files;
  /// The encoder's pooler, if the head does not use it. sentence-transformers still expects it.
  std::vector<FloatTensor> tensors;
};

} // namespace kiln
