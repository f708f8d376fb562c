// Chooses a tokenizer's class as `AutoTokenizer` does, and collects the files of a checkpoint that
// define its tokenizer, image processor or feature extractor.
#include "runtime/io/config/ConfigObject.h"
#include "runtime/io/tokenizer/Tokenizer.h"
#include "runtime/io/tokenizer/TokenizerClasses.h"

#include <algorithm>

namespace kiln {

// These tables are the rows of `TOKENIZER_MAPPING_NAMES` that affect the classes that Kiln
// supports.

namespace {

struct ModelTypes {
  std::string_view className;
  /// Each type has a space before and after it.
  std::string_view types;
};

/// The default class of each model type, which a config can override.
constexpr ModelTypes defaultClasses[] = {
    {"BertTokenizer",
     " align bark bert blip bros chinese_clip convbert distilbert electra ernie flava git "
     "grounding-dino layoutlm lxmert megatron-bert mm-grounding-dino mobilebert nezha "
     "nomic_bert qdqbert realm retribert squeezebert tvp vilt visual_bert "},
    {"CamembertTokenizer", " camembert "},
    {"DebertaV2Tokenizer", " deberta-v2 "},
    {"GemmaTokenizer",
     " diffusion_gemma gemma gemma2 gemma3 gemma3_text gemma3n gemma3n_text recurrent_gemma "
     "shieldgemma2 t5gemma zaya "},
    {"GPT2Tokenizer",
     " blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj instructblip instructblipvideo jais2 opt phi "
     "starcoder2 "},
    {"MPNetTokenizer", " mpnet "},
    {"Qwen2Tokenizer",
     " audioflamingo3 colqwen2 cosmos3_omni dots3_note fun_asr_nano hunyuan_vl internvl "
     "lighton_ocr llava_onevision1_5 moss_transcribe_diarize ovis2 qianfan_ocr qwen2_5_omni "
     "qwen2_5_vl qwen2_audio qwen2_moe qwen2_vl qwen3 qwen3_asr qwen3_moe qwen3_next "
     "qwen3_omni_moe qwen3_vl qwen3_vl_moe vibevoice "},
    {"RobertaTokenizer",
     " bart bridgetower clap data2vec-text florence2 ibert led lilt longformer mega mra mvp "
     "roberta roberta-prelayernorm "},
    {"WhisperTokenizer", " whisper "},
    {"XLMRobertaTokenizer", " gte jina_embeddings_v3 metaclip_2 trocr xlm-roberta xmod "}};

/// These model types always get this class, whatever the configs say.
constexpr ModelTypes forcedClasses[] = {
    {"PreTrainedTokenizerFast",
     " EvollaModel arctic aria beam bigbird_pegasus canary chatlm cohere_asr ernie4_5 "
     "ernie4_5_moe flex_olmo fuyu glm glm4 glm4_moe glm4_moe_lite glm4v glm4v_moe glm_image "
     "glmasr got_ocr2 gpt_bigcode gradium_phonon_tts granite granitemoe granitemoehybrid "
     "granitemoeshared h2ovl_chat hyperclovax hyperclovax_vlm internlm2 internlm3 iquestcoder "
     "jamba kimi_k25 kimi_linear kosmos-2 llava llava_next mimo_v2_flash minicpm3 minicpm_ocr "
     "minicpmv minicpmv4_6 minicpmv4_7 minimax_m2 ministral ministral3 mistral mistral3 "
     "mistral_large4 mixtral modernbert modernbert-decoder molmo molmo2 nemo_speechlm nemotron "
     "nvfp4 nystromformer olmo2 olmo3 olmo_hybrid omniasr opencua openvla paddleocr_vl "
     "pegasus_x persimmon phi3 phi3_v phimoe pix2struct pixtral pocket_tts smolvlm stablelm "
     "step3_vl umt5 vipllava voxtral voxtral_realtime xlm-roberta-xl "},
    {"GPT2Tokenizer", " hyperclovax_vision_v2 "},
    {"Qwen2Tokenizer", " qwen2 "},
    {"Qwen3_5Tokenizer", " qwen3_5 qwen3_5_moe qwen3_5_moe_text qwen4_exp "},
    {"Siglip2Tokenizer", " siglip2 "}};

Json classOfType(std::span<const ModelTypes> table, const Json &type) {
  for (auto [className, types] : table)
    if (type.is_string() && isAmong(type.get_ref<const std::string &>(), types))
      return className;
  return nullptr;
}

} // namespace

Json chooseTokenizerClass(const Json &named, const Json &modelConfig) {
  Json type = modelConfig.value("model_type", Json());
  for (const Json &choice :
       {classOfType(forcedClasses, type), named, modelConfig.value("tokenizer_class", Json())})
    if (!choice.is_null())
      return choice;
  return type.is_null() ? Json("PreTrainedTokenizerFast") : classOfType(defaultClasses, type);
}

/// config.json may determine the tokenizer's class, but it is not saved with the tokenizer. So the
/// class is inserted into tokenizer_config.json, whose other text stays unchanged.
static void recordClass(std::vector<TokenizerFile> &files, const TokenizerFileReader &read) {
  auto file = std::ranges::find(files, "tokenizer_config.json", &TokenizerFile::name);
  std::string text = file == files.end() ? "{}\n" : file->contents;
  std::string modelText = read("config.json").value_or("{}");
  Json config, model = parsePythonJson(modelText, "config.json");
  try {
    config = parsePythonJson(text, "");
  } catch (const Error &) {
    // Loading the tokenizer reports this, with the file's path.
    return;
  }
  if (!config.is_object() || !model.is_object())
    return;
  Json named = config.value("tokenizer_class", Json()), chosen = chooseTokenizerClass(named, model);
  // The generic class cannot load without tokenizer.json, so in that case the class is left unset.
  if (chosen == named || (chosen == "PreTrainedTokenizerFast" && named.is_null() &&
                          files.front().name != "tokenizer.json"))
    return;
  // Loading will reject this class, and its error needs config.json to say where the class came
  // from. A CTC vocabulary has its own reader.
  std::string name = chosen.is_string() ? chosen.get<std::string>() : "";
  if (!TokenizerClass::find(name) && !name.starts_with("Wav2Vec2"))
    return files.push_back({"config.json", std::move(modelText)});
  // If a JSON key occurs twice, the last one wins.
  text.insert(
      text.find_last_not_of(" \t\r\n", text.rfind('}') - 1) + 1,
      fmt::format("{}\n  \"tokenizer_class\": {}", config.empty() ? "" : ",", chosen.dump()));
  if (file == files.end())
    files.push_back({"tokenizer_config.json", std::move(text)});
  else
    file->contents = std::move(text);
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
      !collect("sentencepiece.bpe.model") && !collect("spm.model"))
    return files;
  if (files.front().name == "vocab.json")
    collect("merges.txt");
  for (auto *name : {"tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"})
    collect(name);
  if (!files.front().contents.empty())
    recordClass(files, read);
  return files;
}

static std::string_view modelTypeOfVocabulary(const VocabularyFile &file) {
  std::string_view first = file.pieces.vocabulary.idToToken(0);
  if (file.modelType == "WordPiece")
    return first == "<s>" ? "mpnet" : "bert";
  if (first == "<s>NOTUSED")
    return "camembert";
  if (file.stages && first != "<s>")
    return {};
  return file.modelType == "BPE" ? "roberta" : "xlm-roberta";
}

std::vector<TokenizerFile> collectSeparateTokenizerFiles(const TokenizerFileReader &read,
                                                         std::string_view source) {
  auto collectFor = [&](const Json &modelType) {
    std::string config = Json{{"model_type", modelType}}.dump();
    return collectTokenizerFiles([&](std::string_view name) {
      return name == "config.json" ? std::optional(config) : read(name);
    });
  };
  std::vector<TokenizerFile> files = collectFor("");
  TokenizerSource found{files, source};
  bool isCtcVocabulary = found.find("vocab.json") && !found.find("merges.txt");
  if (files.empty() || isCtcVocabulary ||
      !found.parseObject("tokenizer_config.json")["tokenizer_class"].is_null())
    return files;
  std::string_view type = modelTypeOfVocabulary(readVocabularyFile(found));
  return collectFor(type.empty() ? Json() : Json(type));
}

std::vector<TokenizerFile> collectProcessorFiles(const TokenizerFileReader &read) {
  std::vector<TokenizerFile> files;
  for (auto *name : {"preprocessor_config.json", "processor_config.json", "generation_config.json"})
    if (std::optional<std::string> contents = read(name))
      files.push_back({name, std::move(*contents)});
  return files;
}

} // namespace kiln
