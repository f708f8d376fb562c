// Files are removed by these lists, so each pattern is as narrow as it can be.
#include "runtime/io/model/FileNames.h"

#include <fnmatch.h>

#include <algorithm>

namespace kiln {

static bool matchesAny(const std::string &name, std::initializer_list<const char *> patterns) {
  return std::ranges::any_of(
      patterns, [&](const char *pattern) { return ::fnmatch(pattern, name.c_str(), 0) == 0; });
}

bool isModelFileName(const std::string &name) {
  // clang-format off
  return matchesAny(name, {
      "config.json", "generation_config.json", "preprocessor_config.json", "processor_config.json",
      "model.safetensors", "model-[0-9]*-of-[0-9]*.safetensors", "model.safetensors.index.json",
      "pytorch_model.bin", "pytorch_model-[0-9]*-of-[0-9]*.bin", "pytorch_model.bin.index.json",
      "adapter_config.json", "adapter_model.safetensors", "adapter_model.bin",
      "modules.json", "config_sentence_transformers.json", "sentence_*_config.json",
      "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
      "vocab.txt", "vocab.json", "merges.txt", "normalizer.json", "sentencepiece.bpe.model",
      "spiece.model", "tokenizer.model"});
  // clang-format on
}

bool isResultFileName(const std::string &name) {
  return matchesAny(name,
                    {"all_results.json", "train_results.json", "trainer_state.json",
                     "eval_results.json", "eval_predictions.json", "eval_nbest_predictions.json",
                     "eval_null_odds.json", "predict_results.json", "predictions.jsonl"});
}

} // namespace kiln
