// These tables are the rows of `TOKENIZER_MAPPING_NAMES` that affect the classes that Kiln
// supports.
#include "runtime/io/tokenizer/ClassChoice.h"

#include "runtime/io/tokenizer/TokenizerClasses.h"

namespace kiln {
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
    {"GPT2Tokenizer",
     " blip-2 codegen dbrx emu3 gpt2 gpt_neo gptj instructblip instructblipvideo jais2 opt phi "
     "starcoder2 "},
    {"MPNetTokenizer", " mpnet "},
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

} // namespace kiln
