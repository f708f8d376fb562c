// Reads how a ColBERT model marks, expands and filters its tokens, from a directory of
// sentence-transformers, of PyLate or of Stanford's ColBERT.
#pragma once

#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Program.h"

namespace kiln {

/// Whether the directory is in Stanford's layout, which has no modules.json.
bool isStanfordColbert(const ModelDirectory &directory);

/// That layout stores the projection beside the encoder's tensors, and only its shape gives its
/// size.
void readStanfordProjection(const ModelDirectory &directory, pef::EmbeddingStepT &step);

class MultiVectorSettings {
public:
  /// `directory` must outlive this.
  explicit MultiVectorSettings(const ModelDirectory &directory);

  /// Whether a skiplist and a normalization follow the listed modules, as in the older layouts.
  bool impliesModules() const;
  bool masksExpansion() const { return expansion && !expansion->isAttended; }

  /// Sets the lengths that apply unless the Transformer module has its own.
  void readDefaultLengths(pef::TextInputT &text) const;
  /// Adds the token rules, and the prompts "query" and "document" with their markers.
  void complete(pef::TextInputT &text) const;

private:
  struct Expansion {
    uint32_t length;
    /// Whether a longer query is truncated to that length.
    bool isFixed;
    bool isAttended;
    std::string token;
  };

  static std::optional<Expansion> readExpansion(const ConfigObject &owner);
  std::optional<Expansion> findExpansion() const;
  void readSkiplists(pef::TokenRulesT &rules) const;

  const ModelDirectory &directory;
  /// config_sentence_transformers.json, or Stanford's artifact.metadata under PyLate's keys.
  ConfigObject model;
  std::optional<Expansion> expansion;
};

} // namespace kiln
