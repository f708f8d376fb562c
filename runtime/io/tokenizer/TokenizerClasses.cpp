// Each class describes its stages in the format of tokenizer.json, so one implementation runs them
// all.
#include "runtime/io/tokenizer/TokenizerClasses.h"

#include "runtime/io/tokenizer/TokenizerTemplates.h"

#include <algorithm>

namespace kiln {
namespace {

using Config = TokenizerConfig;
using Description = TokenizerDescription;

/// `key` is the name that the stage has for its list of steps.
Json sequenceOf(std::string_view key, std::vector<Json> steps) {
  return {{"type", "Sequence"}, {key, std::move(steps)}};
}

/// `kind` is "String" or "Regex".
Json replaceStep(std::string_view kind, std::string_view pattern, std::string_view content) {
  return {{"type", "Replace"}, {"pattern", {{kind, pattern}}}, {"content", content}};
}

void copyStoredStages(const Config &, Description &description) {
  const ConfigObject &stages = *description.vocabulary.stages;
  description.normalizer = stages.at("normalizer");
  description.preTokenizer = stages.at("pre_tokenizer");
  description.model = stages.at("model");
  description.decoder = stages.at("decoder");
  description.storedTokens = stages.at("added_tokens");
}

void describeWordPiece(const Config &config, Description &description) {
  bool lowerCases = config->get("do_lower_case", true);
  description.normalizer = {{"type", "BertNormalizer"},
                            {"handle_chinese_chars", config->get("tokenize_chinese_chars", true)},
                            {"strip_accents", config->get("strip_accents", lowerCases)},
                            {"lowercase", lowerCases}};
  description.preTokenizer = {{"type", "BertPreTokenizer"}};
  description.model = {{"type", "WordPiece"},
                       {"unk_token", config.requireSpecialToken("unk_token")}};
  description.decoder = {{"type", "WordPiece"}, {"prefix", "##"}};
}

void describeByteLevel(const Config &config, Description &description) {
  description.preTokenizer = {{"type", "ByteLevel"},
                              {"add_prefix_space", config->get("add_prefix_space", false)}};
  description.wordPreTokenizer = {{"type", "ByteLevel"}, {"add_prefix_space", true}};
  description.model = {{"type", "BPE"}};
  description.decoder = {{"type", "ByteLevel"}};
}

void describeQwen2(const Config &config, Description &description) {
  constexpr std::string_view words =
      R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}|)"
      R"( ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  Json toWords = {{"type", "Split"}, {"pattern", {{"Regex", words}}}, {"behavior", "Isolated"}};
  Json toBytes = {{"type", "ByteLevel"},
                  {"add_prefix_space", config->get("add_prefix_space", false)},
                  {"use_regex", false}};
  description.normalizer = {{"type", "NFC"}};
  description.preTokenizer = sequenceOf("pretokenizers", {toWords, toBytes});
  description.model = {{"type", "BPE"}};
  description.decoder = {{"type", "ByteLevel"}};
}

/// The normalizer leaves no space to split at, so a text is one word and needs no pre-tokenizer.
void describeGemma(const Config &config, Description &description) {
  description.normalizer = replaceStep("String", " ", "▁");
  description.model = {{"type", "BPE"},
                       {"unk_token", config.requireSpecialToken("unk_token")},
                       {"fuse_unk", true},
                       {"byte_fallback", true}};
  description.decoder =
      sequenceOf("decoders",
                 {replaceStep("String", "▁", " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}});
}

/// The caller sets the normalizer, which comes from the vocabulary file.
void describeUnigram(const Config &config, Description &description, int32_t unknownId) {
  description.decoder = {
      {"type", "Metaspace"},
      {"replacement", "▁"},
      {"prepend_scheme", config->get("add_prefix_space", true) ? "always" : "never"}};
  description.preTokenizer =
      sequenceOf("pretokenizers", {{{"type", "WhitespaceSplit"}}, description.decoder});
  description.model = {{"type", "Unigram"}, {"unk_id", unknownId}};
}

void describeXlmRoberta(const Config &config, Description &description) {
  describeUnigram(config, description, /*unknownId=*/3);
}

void describeCamembert(const Config &config, Description &description) {
  const Vocabulary &vocabulary = description.vocabulary.pieces.vocabulary;
  std::string unknown = config.requireSpecialToken("unk_token");
  describeUnigram(config, description, vocabulary.find(unknown).value_or(0));
}

/// The piece `unk_token` counts only if its score is zero, as that of a special token is.
int32_t debertaUnknownId(const Config &config, const VocabularyFile &file) {
  std::optional<std::string> unknown = config.specialToken("unk_token");
  for (int32_t id = 0; id < std::ssize(file.pieces.scores); ++id)
    if (file.pieces.scores[id] == 0 && file.pieces.vocabulary.idToToken(id) == unknown)
      return id;
  if (file.unknownId)
    return *file.unknownId;
  std::optional<int32_t> id = config->find<int32_t>("unk_id");
  if (!id || *id < 0 || *id >= std::ssize(file.pieces.scores))
    throw config->invalidValue("unk_id", "an id of the vocabulary");
  return *id;
}

/// The caller sets the normalizer to the vocabulary file's character map, if it has one.
void describeDebertaV2(const Config &config, Description &description) {
  Json strip = {{"type", "Strip"}, {"strip_left", false}, {"strip_right", true}};
  std::vector<Json> normalizers;
  if (description.normalizer.is_null())
    normalizers = {replaceStep("Regex", R"(\s{2,}|[\n\r\t])", " "), {{"type", "NFC"}}, strip};
  else
    normalizers = {description.normalizer, strip, replaceStep("Regex", " {2,}", " ")};
  if (config->get("do_lower_case", false))
    normalizers.insert(normalizers.begin(), Json{{"type", "Lowercase"}});
  description.normalizer = sequenceOf("normalizers", std::move(normalizers));

  description.decoder = {
      {"type", "Metaspace"},
      {"replacement", "▁"},
      {"prepend_scheme", config->get("add_prefix_space", false) ? "always" : "first"}};
  Json punctuation = {{"type", "Punctuation"}, {"behavior", "Isolated"}};
  description.preTokenizer = config->get("split_by_punct", false)
                                 ? sequenceOf("pretokenizers", {punctuation, description.decoder})
                                 : description.decoder;
  description.model = {{"type", "Unigram"},
                       {"unk_id", debertaUnknownId(config, description.vocabulary)}};
}

Json noDefaults() { return Json::object(); }

Json distilBertDefaults() {
  return {{"unk_token", "[UNK]"},
          {"sep_token", "[SEP]"},
          {"pad_token", "[PAD]"},
          {"cls_token", "[CLS]"},
          {"mask_token", "[MASK]"}};
}

Json bertDefaults() {
  Json defaults = distilBertDefaults();
  defaults["model_input_names"] = {"input_ids", "token_type_ids", "attention_mask"};
  return defaults;
}

Json debertaV2Defaults() {
  Json defaults = bertDefaults();
  defaults.update(
      {{"bos_token", "[CLS]"}, {"eos_token", "[SEP]"}, {"add_prefix_space", true}, {"unk_id", 1}});
  return defaults;
}

Json robertaDefaults() {
  return {{"bos_token", "<s>"},    {"eos_token", "</s>"},  {"sep_token", "</s>"},
          {"cls_token", "<s>"},    {"unk_token", "<unk>"}, {"pad_token", "<pad>"},
          {"mask_token", "<mask>"}};
}

Json mpNetDefaults() {
  Json defaults = robertaDefaults();
  defaults["unk_token"] = "[UNK]";
  return defaults;
}

Json camembertDefaults() {
  Json defaults = robertaDefaults();
  defaults["additional_special_tokens"] = {"<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"};
  return defaults;
}

Json whisperDefaults() {
  constexpr std::string_view end = "<|endoftext|>";
  return {{"unk_token", end}, {"bos_token", end}, {"eos_token", end}};
}

Json gpt2Defaults() {
  Json defaults = whisperDefaults();
  defaults["pad_token"] = nullptr;
  return defaults;
}

Json qwen2Defaults() {
  constexpr std::string_view end = "<|endoftext|>";
  return {{"unk_token", end}, {"eos_token", end}, {"pad_token", end}};
}

Json gemmaDefaults() {
  return {{"bos_token", "<bos>"}, {"eos_token", "<eos>"},   {"unk_token", "<unk>"},
          {"pad_token", "<pad>"}, {"mask_token", "<mask>"}, {"padding_side", "left"}};
}

/// This class has no constructor of its own, so tokenizer.json takes precedence over BERT's stages.
void describeConvBert(const Config &config, Description &description) {
  (description.vocabulary.stages ? copyStoredStages : describeWordPiece)(config, description);
}

} // namespace

std::string_view withoutFast(std::string_view className) {
  className.remove_suffix(className.ends_with("Fast") ? 4 : 0);
  return className;
}

bool isAmong(std::string_view name, std::string_view names) {
  return name.find(' ') == std::string_view::npos &&
         names.find(fmt::format(" {} ", name)) != std::string_view::npos;
}

const TokenizerClass *TokenizerClass::find(std::string_view name) {
  static constexpr FirstPiece xlmRobertaPieces[] = {
      {"bos_token"}, {"pad_token"}, {"eos_token"}, {"unk_token"}};
  static constexpr FirstPiece camembertPieces[] = {
      {"<s>NOTUSED"}, {"pad_token"}, {"</s>NOTUSED"}, {"unk_token"}, {"<unk>NOTUSED", -100}};
  static constexpr TokenizerClass classes[] = {
      {" PreTrainedTokenizer PythonBackend TokenizersBackend BloomTokenizer ", "config", "",
       "tokenizer.json", noDefaults, copyStoredStages, storedTemplate},
      {" BertTokenizer ElectraTokenizer LayoutLMTokenizer LxmertTokenizer MobileBertTokenizer "
       "SqueezeBertTokenizer ",
       "bert", "WordPiece", "vocab.txt", bertDefaults, describeWordPiece, bertTemplate},
      {" ConvBertTokenizer ", "bert", "WordPiece", "vocab.txt", bertDefaults, describeConvBert,
       bertTemplate},
      {" DistilBertTokenizer ", "bert", "WordPiece", "vocab.txt", distilBertDefaults,
       describeWordPiece, bertTemplate},
      {" MPNetTokenizer ", "bert", "WordPiece", "vocab.txt", mpNetDefaults, describeWordPiece,
       mpNetTemplate, TokenFlags::MaskStripsLeft},
      {" RobertaTokenizer BartTokenizer LEDTokenizer LongformerTokenizer MvpTokenizer ", "roberta",
       "BPE", "vocab.json", robertaDefaults, describeByteLevel, robertaTemplate},
      {" GPT2Tokenizer ", "gpt2", "BPE", "vocab.json", gpt2Defaults, describeByteLevel,
       storedTemplate},
      {" WhisperTokenizer ", "whisper", "BPE", "vocab.json", whisperDefaults, describeByteLevel,
       whisperTemplate},
      {" XLMRobertaTokenizer ", "xlm_roberta", "Unigram", "sentencepiece.bpe.model",
       robertaDefaults, describeXlmRoberta, xlmRobertaTemplate, TokenFlags::AsGiven,
       xlmRobertaPieces, 3},
      {" CamembertTokenizer ", "xlm_roberta", "Unigram", "sentencepiece.bpe.model",
       camembertDefaults, describeCamembert, xlmRobertaTemplate, TokenFlags::MaskStripsLeft,
       camembertPieces, 1},
      {" DebertaV2Tokenizer ", "deberta_v2", "Unigram", "spm.model", debertaV2Defaults,
       describeDebertaV2, bertTemplate},
      {" Qwen2Tokenizer ", "qwen2", "BPE", "vocab.json", qwen2Defaults, describeQwen2,
       storedTemplate, TokenFlags::Cleared},
      {" GemmaTokenizer ", "config", "BPE", "tokenizer.json", gemmaDefaults, describeGemma,
       storedTemplate}};
  const auto *found = std::ranges::find_if(
      classes, [&](const TokenizerClass &row) { return isAmong(withoutFast(name), row.names); });
  return found == std::end(classes) ? nullptr : found;
}

} // namespace kiln
