// Resolves the three layouts as sentence-transformers' MultiVectorEncoder does when it loads them.
#include "runtime/io/model/MultiVectorSettings.h"

#include "runtime/io/checkpoint/Checkpoint.h"
#include "runtime/io/model/SentenceModules.h"

#include <algorithm>

namespace kiln {

using Words = std::vector<std::string>;

static constexpr int64_t usualQueryLength = 32;

bool isStanfordColbert(const ModelDirectory &directory) {
  if (!directory.modules.empty())
    return false;
  std::optional<JsonFile> file = readJsonFile(directory.base, "config.json");
  Json names = file && file->contents.is_object() ? file->contents["architectures"] : Json();
  return std::find(names.begin(), names.end(), "HF_ColBERT") != names.end();
}

void readStanfordProjection(const ModelDirectory &directory, pef::EmbeddingStepT &step) {
  constexpr int64_t maxFeatures = 1 << 16;
  Checkpoint checkpoint(directory.base);
  auto found = checkpoint.entries().find("linear.weight");
  std::vector<int64_t> shape;
  if (found != checkpoint.entries().end())
    shape = found->second.tensor->shape;
  if (shape.size() != 2 || std::ranges::min(shape) < 1 || std::ranges::max(shape) > maxFeatures)
    throw badInput("the ColBERT checkpoint '{}' lacks its projection, the matrix 'linear.weight'",
                   directory.name());
  step.outputs = shape[0];
  step.inputs = shape[1];
  step.activation = "Identity";
}

static ConfigObject translateStanfordMetadata(const ModelDirectory &directory) {
  ConfigObject metadata =
      readConfigFile(directory.root, "artifact.metadata", "sentence_transformers.colbert_metadata");
  auto readMarker = [&](const char *key, const char *fallback) {
    auto marker = metadata.get<std::string>(key, "");
    return (marker.empty() ? fallback : marker) + " ";
  };
  Json keys = {{"model_type", "ColBERT"},
               {"query_prefix", readMarker("query_token_id", "[unused0]")},
               {"document_prefix", readMarker("doc_token_id", "[unused1]")},
               {"query_length", metadata.getSize("query_maxlen", usualQueryLength, INT32_MAX)},
               {"attend_to_expansion_tokens", metadata.get("attend_to_mask_tokens", false)}};
  if (!metadata.at("doc_maxlen").is_null())
    keys["document_length"] = metadata.getSize("doc_maxlen", std::nullopt, INT32_MAX);
  if (!metadata.get("mask_punctuation", !metadata.contains("mask_punctuation")))
    keys["skiplist_words"] = Json::array();
  return {std::move(keys), metadata.source(), "sentence_transformers.model"};
}

MultiVectorSettings::MultiVectorSettings(const ModelDirectory &directory)
    : directory(directory),
      model(isStanfordColbert(directory) ? translateStanfordMetadata(directory)
                                         : readSentenceModelConfig(directory)),
      expansion(findExpansion()) {}

bool MultiVectorSettings::impliesModules() const {
  return model.at("model_type") != "MultiVectorEncoder";
}

std::optional<MultiVectorSettings::Expansion>
MultiVectorSettings::readExpansion(const ConfigObject &owner) {
  if (owner.at("query_expansion").is_null())
    return std::nullopt;
  ConfigObject config(owner.at("query_expansion"), owner.source() + ": query_expansion",
                      "sentence_transformers.query_expansion");
  auto strategy = config.get<std::string>("strategy", "");
  if (strategy != "fixed" && strategy != "min")
    throw config.invalidValue("strategy", "fixed or min");
  return Expansion{static_cast<uint32_t>(config.getSize("length", std::nullopt, INT32_MAX)),
                   strategy == "fixed", config.get("attend", false),
                   config.get<std::string>("token", "")};
}

std::optional<MultiVectorSettings::Expansion> MultiVectorSettings::findExpansion() const {
  if (!directory.modules.empty())
    if (ConfigObject own = readTransformerConfig(directory); own.contains("query_expansion"))
      return readExpansion(own);
  if (model.contains("query_expansion"))
    return readExpansion(model);
  // PyLate expands queries unless it is told not to.
  constexpr const char *pylateKeys[] = {
      "query_length",    "document_length", "do_query_expansion",         "query_prefix",
      "document_prefix", "skiplist_words",  "attend_to_expansion_tokens", "attend_to_mask_tokens"};
  if (std::ranges::none_of(pylateKeys, [&](const char *key) { return model.contains(key); }) ||
      !model.get("do_query_expansion", true))
    return std::nullopt;
  const char *attends = model.contains("attend_to_expansion_tokens") ? "attend_to_expansion_tokens"
                                                                     : "attend_to_mask_tokens";
  return Expansion{
      static_cast<uint32_t>(model.getSize("query_length", usualQueryLength, INT32_MAX)),
      /*isFixed=*/true, model.get(attends, false), ""};
}

void MultiVectorSettings::readDefaultLengths(pef::TextInputT &text) const {
  readCount(model, "query_length", text.query_length);
  readCount(model, "document_length", text.document_length);
}

static Words listPunctuation() {
  Words marks;
  for (char mark : std::string_view(R"(!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)"))
    marks.emplace_back(1, mark);
  return marks;
}

void MultiVectorSettings::readSkiplists(pef::TokenRulesT &rules) const {
  bool hasMask = impliesModules();
  if (hasMask)
    rules.document_skiplist = model.get("skiplist_words", listPunctuation());
  for (const ListedModule &module : directory.modules) {
    if (module.type != "MultiVectorMask")
      continue;
    if (std::exchange(hasMask, true))
      throw module.entry.invalidValue("type", "only one skiplist");
    ConfigObject config = readModuleConfig(directory, module, "token_");
    const Json &named = config.at("skiplist_tasks");
    Words tasks = named.is_string() ? Words{named.get<std::string>()}
                                    : config.get("skiplist_tasks", Words{"document"});
    for (auto [task, skiplist] :
         {std::pair{"query", &rules.query_skiplist}, {"document", &rules.document_skiplist}})
      if (std::ranges::count(tasks, task) > 0)
        *skiplist = config.get("skiplist_words", Words());
  }
  if (!hasMask && masksExpansion())
    throw badInput("'{}' expands its queries, but modules.json lists no MultiVectorMask, without "
                   "which the added tokens get no vectors",
                   directory.name());
}

void MultiVectorSettings::complete(pef::TextInputT &text) const {
  pef::TokenRulesT &rules = *(text.token_rules = std::make_unique<pef::TokenRulesT>());
  readSkiplists(rules);
  if (expansion) {
    rules.expansion_length = expansion->length;
    rules.expansion_token = expansion->token;
    if (expansion->isFixed)
      text.query_length = expansion->length;
  }
  for (auto [name, key] : {std::pair{"document", "document_prefix"}, {"query", "query_prefix"}}) {
    auto place = std::ranges::lower_bound(text.prompts, name, {}, &pef::NamedPromptT::name);
    if (place == text.prompts.end() || (*place)->name != name)
      place = text.prompts.insert(
          place, std::make_unique<pef::NamedPromptT>(pef::NamedPromptT{.name = name}));
    auto marker = model.get<std::string>(key, "");
    if (!marker.empty())
      rules.markers.push_back(marker);
    if (std::string &prompt = (*place)->text; !prompt.starts_with(marker))
      prompt.insert(0, marker);
  }
  // A row that names no prompt is a document, whatever default_prompt_name says.
  text.prompt = findNamed(text.prompts, "document")->text;
  if (text.similarity_function != "meanmaxsim")
    text.similarity_function = "maxsim";
}

} // namespace kiln
