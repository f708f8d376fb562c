// Reads the modules that modules.json lists, in the formats of every release.
#include "runtime/io/model/SentenceModules.h"

#include "runtime/io/model/MultiVectorSettings.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace kiln {

std::string getTorchClassName(const std::string &path) {
  return path.starts_with("torch.") ? path.substr(path.rfind('.') + 1) : "";
}

ConfigObject readSentenceModelConfig(const ModelDirectory &directory) {
  return readConfigFile(directory.root, sentenceModelConfigName, "sentence_transformers.model");
}

/// The first releases named the class after the model's family.
static bool isTransformer(const ListedModule &module) {
  constexpr std::string_view names[] = {"Transformer", "BERT",      "RoBERTa",
                                        "DistilBERT",  "CamemBERT", "XLMRoBERTa"};
  return std::ranges::count(names, module.type) > 0;
}

std::string findTransformerConfig(const ModelDirectory &directory) {
  for (const char *family : {"bert", "roberta", "distilbert", "camembert", "xlm-roberta"})
    if (std::string name = fmt::format("sentence_{}_config.json", family);
        directory.transformer.contains(name))
      return name;
  return transformerConfigName;
}

ConfigObject readTransformerConfig(const ModelDirectory &directory) {
  return readConfigFile(directory.transformer, findTransformerConfig(directory),
                        "sentence_transformers.Transformer");
}

SentenceModelKind getSentenceModelKind(const ModelDirectory &directory) {
  using enum SentenceModelKind;
  if (directory.modules.empty())
    return None;
  std::optional<JsonFile> file = readJsonFile(directory.root, sentenceModelConfigName);
  Json type = file && file->contents.is_object() ? file->contents["model_type"] : Json();
  if (type == "CrossEncoder")
    return CrossEncoder;
  auto has = [&](const char *module) {
    return std::ranges::count(directory.modules, module, &ListedModule::type) > 0;
  };
  if (type == "SparseEncoder")
    return SparseEncoder;
  if (type == "MultiVectorEncoder" || type == "ColBERT")
    return MultiVectorEncoder;
  if (!type.is_null() && type != "SentenceTransformer")
    return Unsupported;
  if (has("Pooling"))
    return SentenceTransformer;
  // Early releases of PyLate wrote no model_type.
  return has("Dense") && file && file->contents.contains("query_prefix") ? MultiVectorEncoder
                                                                         : Unsupported;
}

ConfigObject readModuleConfig(const ModelDirectory &directory, const ListedModule &module,
                              std::string_view tablePrefix) {
  if (module.path.empty())
    throw module.entry.invalidValue("path", "the module's directory");
  std::string name = module.path + "/config.json";
  if (module.type != "Normalize" && module.type != "Dropout" && !directory.root.contains(name))
    throw badInput("{} names {}, which the checkpoint lacks", module.entry.source(), name);
  return readConfigFile(directory.root, name,
                        fmt::format("sentence_transformers.{}{}", tablePrefix, module.type));
}

static std::string readPoolingMode(const ConfigObject &config) {
  constexpr std::string_view supported[] = {"cls", "mean", "max", "mean_sqrt_len_tokens",
                                            "lasttoken"};
  const char *key = "pooling_mode";
  auto modes = config.at(key).is_string() ? std::vector<std::string>{config.at(key)}
                                          : config.get<std::vector<std::string>>(key, {});
  if (modes.empty())
    for (auto [olderKey, name] : poolingSwitches)
      if (config.get(olderKey, false)) {
        key = olderKey;
        modes.emplace_back(name);
      }
  if (modes.empty())
    return "mean";
  if (modes.size() > 1 || std::ranges::count(supported, modes.front()) == 0)
    throw config.invalidValue(key,
                              fmt::format("just one of the poolings {}. Choose it with --pooling",
                                          fmt::join(supported, ", ")));
  return modes.front();
}

static void readDense(const ConfigObject &config, pef::EmbeddingStepT &step) {
  constexpr int64_t maxFeatures = 1 << 16;
  constexpr std::string_view activations[] = {"Identity", "Tanh", "ReLU", "GELU", "SiLU"};
  step.inputs = config.getSize("in_features", std::nullopt, maxFeatures);
  step.outputs = config.getSize("out_features", std::nullopt, maxFeatures);
  step.has_bias = config.get("bias", true);
  step.activation =
      getTorchClassName(config.get<std::string>("activation_function", "torch.nn.Tanh"));
  if (std::ranges::count(activations, step.activation) == 0)
    throw config.invalidValue("activation_function",
                              fmt::format("one of {} from torch.nn", fmt::join(activations, ", ")));
}

static pef::EmbeddingStepT &addStep(pef::EmbeddingT &embedding, pef::StepKind kind,
                                    const std::string &directory) {
  pef::EmbeddingStepT &step = *embedding.steps.emplace_back(new pef::EmbeddingStepT);
  step.kind = kind;
  step.directory = directory;
  return step;
}

static void readModules(const ModelDirectory &directory, const PoolingFlags &flags,
                        pef::EmbeddingT &embedding) {
  for (size_t index = 0; const ListedModule &module : directory.modules) {
    bool isStep = module.type == "Dense" || module.type == "Normalize" || module.type == "Dropout";
    if (!(index == 0 ? isTransformer(module) : index == 1 ? module.type == "Pooling" : isStep))
      throw module.entry.invalidValue(
          "type", "a Transformer, then a Pooling, then only Dense and Normalize");
    if (index++ == 0)
      continue;
    ConfigObject config = readModuleConfig(directory, module);
    if (module.type == "Pooling" && flags.pooling != "none")
      embedding.excludes_prompt = !config.get("include_prompt", true);
    if (module.type == "Pooling" && !flags.pooling)
      embedding.pooling = readPoolingMode(config);
    else if (module.type == "Dense")
      readDense(config, addStep(embedding, pef::StepKind::Dense, module.path));
    else if (module.type == "Normalize")
      addStep(embedding, pef::StepKind::Normalize, module.path);
  }
}

static pef::EmbeddingT readSparseEmbedding(const ModelDirectory &directory) {
  pef::EmbeddingT embedding;
  embedding.pooling = "max";
  embedding.splade_activation = "relu";
  if (getSentenceModelKind(directory) != SentenceModelKind::SparseEncoder)
    return embedding;
  const std::vector<ListedModule> &modules = directory.modules;
  bool predictsTokens = modules[0].type == "MLMTransformer" ||
                        (isTransformer(modules[0]) &&
                         readTransformerConfig(directory).at("transformer_task") == "fill-mask");
  if (modules.size() != 2 || modules[1].type != "SpladePooling" || !predictsTokens)
    throw modules.back().entry.invalidValue(
        "type", "a SparseEncoder to be a Transformer for fill-mask and then a SpladePooling");
  ConfigObject config = readModuleConfig(directory, modules[1]);
  embedding.pooling = config.get("pooling_strategy", embedding.pooling);
  embedding.splade_activation = config.get("activation_function", embedding.splade_activation);
  if (embedding.pooling != "max" && embedding.pooling != "sum")
    throw config.invalidValue("pooling_strategy", "max or sum");
  if (embedding.splade_activation != "relu" && embedding.splade_activation != "log1p_relu")
    throw config.invalidValue("activation_function", "relu or log1p_relu");
  return embedding;
}

static void readTokenModules(const ModelDirectory &directory, pef::EmbeddingT &embedding) {
  for (size_t index = 0; const ListedModule &module : directory.modules) {
    bool isStep =
        module.type == "Dense" || module.type == "Normalize" || module.type == "MultiVectorMask";
    if (!(index == 0 ? isTransformer(module) : isStep))
      throw module.entry.invalidValue(
          "type", "a Transformer, then only Dense, MultiVectorMask and Normalize");
    if (index++ == 0)
      continue;
    ConfigObject config = readModuleConfig(directory, module, "token_");
    if (module.type == "Dense")
      readDense(config, addStep(embedding, pef::StepKind::Dense, module.path));
    else if (module.type == "Normalize" && !config.json().contains("module_input_name"))
      throw config.invalidValue("module_input_name", R"("token_embeddings")");
    else if (module.type == "Normalize")
      addStep(embedding, pef::StepKind::Normalize, module.path);
  }
}

static pef::EmbeddingT readMultiVectorEmbedding(const ModelDirectory &directory) {
  pef::EmbeddingT embedding;
  embedding.pooling = "none";
  if (isStanfordColbert(directory))
    readStanfordProjection(directory, addStep(embedding, pef::StepKind::Dense, ""));
  else if (getSentenceModelKind(directory) == SentenceModelKind::MultiVectorEncoder)
    readTokenModules(directory, embedding);
  else
    throw badInput("'{}' is not a ColBERT model, so it has no projection for the task {}. For the "
                   "hidden state of each token, give --task_name feature-extraction --pooling none",
                   directory.name(), multiVectorTask);
  MultiVectorSettings settings(directory);
  if (settings.impliesModules())
    addStep(embedding, pef::StepKind::Normalize, "normalize");
  embedding.normalizes =
      !embedding.steps.empty() && embedding.steps.back()->kind == pef::StepKind::Normalize;
  embedding.masks_expansion = settings.masksExpansion();
  return embedding;
}

/// Without modules, sentence-transformers pools a causal language model at its last token.
static bool isPlainDecoder(const ModelDirectory &directory) {
  std::optional<JsonFile> file = readJsonFile(directory.base, "config.json");
  if (!directory.modules.empty() || !file || !file->contents.is_object())
    return false;
  const Json &names = file->contents["architectures"];
  return names.is_array() && !names.empty() && names[0].is_string() &&
         names[0].get<std::string>().ends_with("ForCausalLM") &&
         file->contents.value("is_causal", Json()) != false;
}

pef::EmbeddingT readEmbedding(const ModelDirectory &directory, std::string_view task,
                              const PoolingFlags &flags) {
  if (task == sparseTask)
    return readSparseEmbedding(directory);
  if (task == multiVectorTask)
    return readMultiVectorEmbedding(directory);
  pef::EmbeddingT embedding;
  embedding.pooling = isPlainDecoder(directory) ? "lasttoken" : "mean";
  SentenceModelKind kind = getSentenceModelKind(directory);
  if (kind == SentenceModelKind::SentenceTransformer) {
    readModules(directory, flags, embedding);
  } else if (kind != SentenceModelKind::None && kind != SentenceModelKind::CrossEncoder &&
             !flags.pooling) {
    std::vector<std::string> types;
    types.reserve(directory.modules.size());
    for (const ListedModule &module : directory.modules)
      types.push_back(module.type);
    throw badInput("'{}': modules.json lists {:.200}, which is not a SentenceTransformer with a "
                   "Pooling. To use its transformer alone, give --pooling or another --task_name",
                   directory.name(), fmt::to_string(fmt::join(types, ", ")));
  }

  embedding.pooling = flags.pooling.value_or(embedding.pooling);
  auto &steps = embedding.steps;
  if (flags.pooling == "none")
    steps.clear();
  bool normalizes = !steps.empty() && steps.back()->kind == pef::StepKind::Normalize;
  embedding.normalizes = flags.normalize.value_or(normalizes);
  if (normalizes && !embedding.normalizes)
    steps.pop_back();
  if (!normalizes && embedding.normalizes)
    addStep(embedding, pef::StepKind::Normalize, "normalize");
  return embedding;
}

/// The object under the first of `keys` that the config has. List older names first, as they win.
static ConfigObject readSection(const ConfigObject &config,
                                std::initializer_list<const char *> keys, std::string_view table) {
  for (const char *key : keys)
    if (!config.at(key).is_null())
      return {config.at(key), fmt::format("{}: {}", config.source(), key), table};
  return {Json::object(), config.source(), table};
}

/// Rejects a Transformer module that runs another head or passes on another output.
static void requireUsualOutput(const ConfigObject &config, SentenceModelKind kind) {
  bool isCrossEncoder = kind == SentenceModelKind::CrossEncoder;
  bool isSparse = kind == SentenceModelKind::SparseEncoder;
  Json modality = {
      {"method", "forward"},
      {"method_output_name", isCrossEncoder || isSparse ? "logits" : "last_hidden_state"}};
  const std::pair<const char *, Json> usual[] = {
      {"transformer_task", isCrossEncoder ? "sequence-classification"
                           : isSparse     ? "fill-mask"
                                          : "feature-extraction"},
      {"module_output_name", isCrossEncoder ? "scores" : "token_embeddings"},
      {"modality_config", {{"text", modality}}}};
  if (kind != SentenceModelKind::MultiVectorEncoder && !config.at("query_expansion").is_null())
    throw config.invalidValue("query_expansion", "it to be null, except in a multi-vector model");
  for (const auto &[key, value] : usual)
    if (!config.at(key).is_null() && config.at(key) != value)
      throw config.invalidValue(key, value.dump());
  readSection(config, {"model_args", "model_kwargs"}, "sentence_transformers.model_kwargs");
}

void readCount(const ConfigObject &config, const char *key, uint32_t &count) {
  if (!config.at(key).is_null())
    count = config.getSize(key, std::nullopt, INT32_MAX);
}

static void readTokenizerSettings(const ConfigObject &config, bool isCrossEncoder,
                                  pef::TextInputT &text) {
  // Each of these limits replaces those before it.
  readCount(config, "max_seq_length", text.max_length);
  ConfigObject arguments = readSection(config, {"tokenizer_args", "processor_kwargs"},
                                       "sentence_transformers.processor_kwargs");
  readCount(arguments, "model_max_length", text.max_length);
  for (auto [key, length] :
       {std::pair{"query_length", &text.query_length}, {"document_length", &text.document_length}})
    if (!isCrossEncoder && config.contains(key)) {
      *length = 0;
      readCount(config, key, *length);
    }
  if (text.document_length > 0)
    text.general_length = std::exchange(text.max_length, text.document_length);
  ConfigObject processing =
      readSection(config, {"processing_kwargs"}, "sentence_transformers.processing_kwargs");
  uint32_t forced = 0;
  for (const char *key : {"text", "common"})
    readCount(readSection(processing, {key}, "sentence_transformers.text_kwargs"), "max_length",
              forced);
  if (forced > 0) {
    text.max_length = forced;
    text.query_length = text.document_length = 0;
  }

  Json passed = arguments.json();
  passed.erase("model_max_length");
  passed.erase("trust_remote_code");
  text.tokenizer_arguments = passed.empty() ? "" : passed.dump();
  text.lower_cases = config.get("do_lower_case", false);
}

static void readPrompts(const ConfigObject &config, pef::TextInputT &text) {
  const Json &prompts = config.at("prompts");
  auto isText = [](const Json &prompt) { return prompt.is_string() || prompt.is_null(); };
  if (!prompts.is_null() && !(prompts.is_object() && std::ranges::all_of(prompts, isText)))
    throw config.invalidValue("prompts", "an object of strings");
  for (const auto &[name, prompt] : prompts.items())
    text.prompts.push_back(std::make_unique<pef::NamedPromptT>(pef::NamedPromptT{
        .name = name, .text = prompt.is_null() ? "" : prompt.get<std::string>()}));

  std::optional<std::string> name = config.find<std::string>("default_prompt_name");
  if (!name)
    return;
  const pef::NamedPromptT *prompt = findNamed(text.prompts, *name);
  if (!prompt)
    throw config.invalidValue("default_prompt_name", "the name of one of its prompts");
  text.default_prompt_name = *name;
  text.prompt = prompt->text;
}

static bool isSavedFor(SentenceModelKind kind, std::string_view task) {
  using enum SentenceModelKind;
  constexpr std::pair<SentenceModelKind, std::string_view> tasks[] = {
      {SentenceTransformer, "feature-extraction"},
      {CrossEncoder, "text-classification"},
      {SparseEncoder, sparseTask},
      {MultiVectorEncoder, multiVectorTask}};
  return std::ranges::count(tasks, std::pair(kind, task)) > 0;
}

static void readModuleSettings(const ModelDirectory &directory, SentenceModelKind kind,
                               pef::TextInputT &text) {
  bool isCrossEncoder = kind == SentenceModelKind::CrossEncoder;
  const std::vector<ListedModule> &modules = directory.modules;
  if (isCrossEncoder && (modules.size() > 1 || !isTransformer(modules.front())))
    throw modules.back().entry.invalidValue("type", "a CrossEncoder to be one Transformer");

  ConfigObject config = readTransformerConfig(directory);
  requireUsualOutput(config, kind);
  readTokenizerSettings(config, isCrossEncoder, text);
  ConfigObject model = readSentenceModelConfig(directory);
  readPrompts(model, text);
  if (isCrossEncoder)
    return;
  text.similarity_function = model.get<std::string>("similarity_fn_name", "");
  if (kind == SentenceModelKind::SparseEncoder)
    readCount(model, "max_active_dims", text.max_active_dims);
  else
    readCount(model, "truncate_dim", text.truncate_dim);
}

pef::TextInputT readTextInput(const ModelDirectory &directory, std::string_view task) {
  pef::TextInputT text;
  std::optional<MultiVectorSettings> multiVector;
  if (task == multiVectorTask)
    multiVector.emplace(directory).readDefaultLengths(text);
  if (SentenceModelKind kind = getSentenceModelKind(directory); isSavedFor(kind, task))
    readModuleSettings(directory, kind, text);
  else if (multiVector)
    text.max_length = text.document_length;
  if (multiVector)
    multiVector->complete(text);
  return text;
}

} // namespace kiln
