// Reads what a sentence-transformers directory applies before and after its transformer: the
// prompt, tokenizer settings, pooling and further modules.
#pragma once

#include "runtime/io/model/ModelDirectory.h"
#include "runtime/pef/Program.h"

namespace kiln {

constexpr const char *sentenceModelConfigName = "config_sentence_transformers.json";
constexpr const char *transformerConfigName = "sentence_bert_config.json";

constexpr const char *sparseTask = "sparse-embedding", *multiVectorTask = "multi-vector";

enum class SentenceModelKind {
  /// There is no modules.json.
  None,
  SentenceTransformer,
  CrossEncoder,
  SparseEncoder,
  /// Saved by sentence-transformers' MultiVectorEncoder, or by PyLate.
  MultiVectorEncoder,
  Unsupported
};

SentenceModelKind getSentenceModelKind(const ModelDirectory &directory);

ConfigObject readSentenceModelConfig(const ModelDirectory &directory);

/// The file name of the Transformer module's config, which early releases derived from the family.
std::string findTransformerConfig(const ModelDirectory &directory);

ConfigObject readTransformerConfig(const ModelDirectory &directory);

/// Reads the config with the key table of the module's type, whose name gets `tablePrefix`.
ConfigObject readModuleConfig(const ModelDirectory &directory, const ListedModule &module,
                              std::string_view tablePrefix = "");

/// Leaves `count` as it is if the key is absent or null.
void readCount(const ConfigObject &config, const char *key, uint32_t &count);

/// --pooling and --normalize, which only feature-extraction takes.
struct PoolingFlags {
  /// Overrides the directory's pooling. "none" also drops the modules after it.
  std::optional<std::string> pooling;
  /// Adds or removes the last Normalize.
  std::optional<bool> normalize;
};

/// Reads how the task makes its vectors from the transformer's output. Without modules, that is
/// mean pooling, or the maximum for sparse-embedding. Throws for a module or a setting that Kiln
/// does not support.
pef::EmbeddingT readEmbedding(const ModelDirectory &directory, std::string_view task,
                              const PoolingFlags &flags);

/// The prompt and the tokenizer's settings. They are empty unless the directory was saved for
/// `task`, since `transformers` defines every other task and does not read them.
pef::TextInputT readTextInput(const ModelDirectory &directory, std::string_view task);

/// "Tanh" for "torch.nn.modules.activation.Tanh". Empty for a class of another package.
std::string getTorchClassName(const std::string &path);

/// The older keys of a Pooling's config, each with the mode that it turns on.
inline constexpr std::pair<const char *, const char *> poolingSwitches[] = {
    {"pooling_mode_cls_token", "cls"},
    {"pooling_mode_max_tokens", "max"},
    {"pooling_mode_mean_tokens", "mean"},
    {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
    {"pooling_mode_weightedmean_tokens", "weightedmean"},
    {"pooling_mode_lasttoken", "lasttoken"}};

} // namespace kiln
