// Which of a checkpoint's files make its tokenizer, and its processor of pictures or sound.
#include "runtime/text/Tokenizer.h"

#include "runtime/base/Json.h"

#include <algorithm>

namespace kiln {

/// XLM-R and CamemBERT number the same SentencePiece file differently, and their older checkpoints
/// tell which they are only in config.json, which does not travel with a tokenizer.
static void recordCamembert(std::vector<TokenizerFile> &files, const TokenizerFileReader &read) {
  auto file = std::ranges::find(files, "tokenizer_config.json", &TokenizerFile::name);
  Json config = file == files.end() ? Json::object() : Json::parse(file->contents, nullptr, false);
  if (!config.is_object() || config.contains("tokenizer_class"))
    return;
  Json model = Json::parse(read("config.json").value_or(""), nullptr, false);
  if (!model.contains("model_type") || model["model_type"] != "camembert")
    return;
  config["tokenizer_class"] = "CamembertTokenizer";
  if (file != files.end())
    files.erase(file);
  files.push_back({"tokenizer_config.json", config.dump(2)});
}

std::vector<TokenizerFile> collectTokenizerFiles(const TokenizerFileReader &read) {
  std::vector<TokenizerFile> files;
  auto collect = [&](std::string_view name) {
    std::optional<std::string> contents = read(name);
    if (contents)
      files.push_back({std::string(name), std::move(*contents)});
    return contents.has_value();
  };
  if (!collect("tokenizer.json") && !collect("vocab.txt") && !collect("vocab.json") &&
      !collect("sentencepiece.bpe.model"))
    return files;
  if (files.front().name == "vocab.json")
    collect("merges.txt");
  for (auto *name : {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"})
    collect(name);
  if (files.front().name == "sentencepiece.bpe.model" && !files.front().contents.empty())
    recordCamembert(files, read);
  return files;
}

std::vector<TokenizerFile> collectProcessorFiles(const TokenizerFileReader &read) {
  std::vector<TokenizerFile> files;
  for (auto *name : {"preprocessor_config.json", "processor_config.json", "generation_config.json"})
    if (std::optional<std::string> contents = read(name))
      files.push_back({name, std::move(*contents)});
  return files;
}

} // namespace kiln
