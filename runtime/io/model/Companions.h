// What training must save beside the parameters that it trains, so that a sentence-transformers
// directory stays one. A training artifact carries these as File segments.
#pragma once

#include "runtime/io/checkpoint/TensorSet.h"
#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Artifact.h"

#include <map>

namespace kiln {

struct Companions {
  /// None unless the directory has a modules.json.
  static Companions collect(const ModelDirectory &directory, const pef::ProgramT &program);
  static Companions load(const Artifact &artifact);

  /// Adds them to an artifact's files, by segment name.
  void store(std::map<std::string, std::string> &segments) const;

  /// modules.json and the modules' own files, by path. The transformer lies at the root.
  std::map<std::string, std::string> files;
  /// The encoder's pooler, where the head does not use it. sentence-transformers would miss it.
  std::vector<FloatTensor> tensors;
};

} // namespace kiln
