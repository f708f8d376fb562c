// What a sentence-transformers directory puts before and after its transformer.
#pragma once

#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Program.h"

namespace kiln {

constexpr const char *sentenceModelConfigName = "config_sentence_transformers.json";
constexpr const char *transformerConfigName = "sentence_bert_config.json";

enum class SentenceModelKind {
  /// There is no modules.json.
  None,
  SentenceTransformer,
  CrossEncoder,
  /// Such as a SparseEncoder, or a ColBERT model.
  Unsupported
};

SentenceModelKind getSentenceModelKind(const ModelDirectory &directory);

ConfigObject readSentenceModelConfig(const ModelDirectory &directory);

/// The name of the Transformer module's own config, which the first releases spelt by family.
std::string findTransformerConfig(const ModelDirectory &directory);

/// --pooling and --normalize.
struct PoolingFlags {
  /// Replaces the directory's. "none" also drops the modules after it.
  std::optional<std::string> pooling;
  /// Adds or removes the last Normalize.
  std::optional<bool> normalize;
};

/// How hidden states become one vector: by the directory's modules, or else by their mean. Throws
/// for a module or a setting that Kiln lacks.
pef::EmbeddingT readEmbedding(const ModelDirectory &directory, const PoolingFlags &flags);

/// The prompt and the tokenizer's settings. They are empty unless the directory was saved for
/// `task`, since `transformers` defines every other task and does not read them.
pef::TextInputT readTextInput(const ModelDirectory &directory, std::string_view task);

/// "Tanh" for "torch.nn.modules.activation.Tanh". Empty for a class of another package.
std::string getTorchClassName(const std::string &path);

} // namespace kiln
