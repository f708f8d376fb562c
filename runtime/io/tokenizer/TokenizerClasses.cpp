// Each class describes its stages in the format of tokenizer.json, so one implementation runs them
// all.
#include "runtime/io/tokenizer/TokenizerClasses.h"

#include "runtime/io/tokenizer/WhisperLanguages.h"

#include <algorithm>

namespace kiln {
namespace {

using Config = TokenizerConfig;
using Description = TokenizerDescription;

std::string requireSpecialToken(const Config &config, std::string_view key) {
  if (std::optional<std::string> tokenText = config.specialToken(key))
    return *tokenText;
  throw config->invalidValue(key, "a token");
}

/// Returns [token, id], the form that post-processors use.
Json tokenWithId(const std::string &tokenText, const Description &description) {
  const AddedToken *added = description.added.find(tokenText);
  std::optional<int32_t> id =
      added ? added->id : description.vocabulary.pieces.vocabulary.find(tokenText);
  if (!id)
    throw badInput("{} lacks the token '{:.80}'", description.vocabulary.path, tokenText);
  return Json::array({tokenText, *id});
}

void copyStoredStages(const Config &config, Description &description) {
  if (!description.vocabulary.stages)
    throw config->invalidValue("tokenizer_class",
                               "the class that reads this vocabulary, since there is "
                               "no tokenizer.json");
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
                       {"unk_token", requireSpecialToken(config, "unk_token")}};
  description.decoder = {{"type", "WordPiece"}, {"prefix", "##"}};
}

void describeByteLevel(const Config &config, Description &description) {
  description.preTokenizer = {{"type", "ByteLevel"},
                              {"add_prefix_space", config->get("add_prefix_space", false)}};
  description.wordPreTokenizer = {{"type", "ByteLevel"}, {"add_prefix_space", true}};
  description.model = {{"type", "BPE"}};
  description.decoder = {{"type", "ByteLevel"}};
}

/// The caller sets the normalizer, which comes from the vocabulary file.
void describeUnigram(const Config &config, Description &description, int32_t unknownId) {
  description.decoder = {
      {"type", "Metaspace"},
      {"replacement", "▁"},
      {"prepend_scheme", config->get("add_prefix_space", true) ? "always" : "never"}};
  description.preTokenizer = {
      {"type", "Sequence"},
      {"pretokenizers", Json::array({{{"type", "WhitespaceSplit"}}, description.decoder})}};
  description.model = {{"type", "Unigram"}, {"unk_id", unknownId}};
}

void describeXlmRoberta(const Config &config, Description &description) {
  describeUnigram(config, description, /*unknownId=*/3);
}

void describeCamembert(const Config &config, Description &description) {
  const Vocabulary &vocabulary = description.vocabulary.pieces.vocabulary;
  std::string unknown = requireSpecialToken(config, "unk_token");
  describeUnigram(config, description, vocabulary.find(unknown).value_or(0));
}

Json surround(std::string_view type, std::string_view first, std::string_view last,
              const Config &config, const Description &description) {
  return {{"type", type},
          {"cls", tokenWithId(requireSpecialToken(config, first), description)},
          {"sep", tokenWithId(requireSpecialToken(config, last), description)}};
}

Json bertTemplate(const Config &config, const Description &description) {
  return surround("BertProcessing", "cls_token", "sep_token", config, description);
}

Json mpNetTemplate(const Config &config, const Description &description) {
  Json step = surround("RobertaProcessing", "cls_token", "sep_token", config, description);
  step["add_prefix_space"] = false;
  return step;
}

Json robertaTemplate(const Config &config, const Description &description) {
  Json step = surround("RobertaProcessing", "cls_token", "sep_token", config, description);
  step["trim_offsets"] = config->get("trim_offsets", true);
  step["add_prefix_space"] = config->get("add_prefix_space", false);
  return step;
}

Json xlmRobertaTemplate(const Config &config, const Description &description) {
  Json step = surround("RobertaProcessing", "bos_token", "eos_token", config, description);
  step["trim_offsets"] = false;
  return step;
}

/// Builds a `TemplateProcessing` in which the second text and everything after it have type id 1.
class TemplateWriter {
public:
  explicit TemplateWriter(const Description &description) : description(description) {}

  void addToken(const std::string &tokenText) {
    tokens[tokenText] = {{"ids", Json::array({tokenWithId(tokenText, description)[1]})}};
    pieces.push_back({{"SpecialToken", {{"id", tokenText}, {"type_id", type}}}});
  }
  void addText() {
    pieces.push_back({{"Sequence", {{"id", type == 0 ? "A" : "B"}, {"type_id", type}}}});
  }
  /// Later pieces belong only to the pair template. `finished` is the complete template for one
  /// text.
  void startSecond(const TemplateWriter &finished) {
    single = finished.pieces;
    tokens = finished.tokens;
    type = 1;
  }

  Json finish() const {
    return {{"type", "TemplateProcessing"},
            {"single", single},
            {"pair", pieces},
            {"special_tokens", tokens}};
  }

private:
  const Description &description;
  Json pieces, single, tokens;
  int type = 0;
};

/// Uses the post-processor of tokenizer.json, unless there is none or the arguments set
/// `add_bos_token` or `add_eos_token`.
Json storedTemplate(const Config &config, const Description &description) {
  const std::optional<ConfigObject> &stages = description.vocabulary.stages;
  if (stages && !stages->at("post_processor").is_null() && !config->contains("add_bos_token") &&
      !config->contains("add_eos_token"))
    return stages->at("post_processor");
  TemplateWriter writer(description);
  auto addSurroundedText = [&] {
    if (auto first = config.specialToken("bos_token"); first && config->get("add_bos_token", false))
      writer.addToken(*first);
    writer.addText();
    if (auto last = config.specialToken("eos_token"); last && config->get("add_eos_token", false))
      writer.addToken(*last);
  };
  addSurroundedText();
  writer.startSecond(writer);
  addSurroundedText();
  return writer.finish();
}

Json whisperTemplate(const Config &config, const Description &description) {
  TemplateWriter pair(description);
  pair.addToken("<|startoftranscript|>");
  if (auto language = config->find<std::string>("language"))
    pair.addToken(fmt::format("<|{}|>", languageCode(*language)));
  if (auto task = config->find<std::string>("task"))
    pair.addToken(fmt::format("<|{}|>", *task));
  if (!config->get("predict_timestamps", false))
    pair.addToken("<|notimestamps|>");
  pair.addText();
  TemplateWriter single = pair;
  single.addToken(requireSpecialToken(config, "eos_token"));
  pair.startSecond(single);
  pair.addText();
  pair.addToken(requireSpecialToken(config, "eos_token"));
  return pair.finish();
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
       noDefaults, copyStoredStages, storedTemplate},
      {" BertTokenizer ElectraTokenizer LayoutLMTokenizer LxmertTokenizer MobileBertTokenizer "
       "SqueezeBertTokenizer ",
       "bert", "WordPiece", bertDefaults, describeWordPiece, bertTemplate},
      {" ConvBertTokenizer ", "bert", "WordPiece", bertDefaults, describeConvBert, bertTemplate},
      {" DistilBertTokenizer ", "bert", "WordPiece", distilBertDefaults, describeWordPiece,
       bertTemplate},
      {" MPNetTokenizer ", "bert", "WordPiece", mpNetDefaults, describeWordPiece, mpNetTemplate,
       true},
      {" RobertaTokenizer BartTokenizer LEDTokenizer LongformerTokenizer MvpTokenizer ", "roberta",
       "BPE", robertaDefaults, describeByteLevel, robertaTemplate},
      {" GPT2Tokenizer ", "gpt2", "BPE", gpt2Defaults, describeByteLevel, storedTemplate},
      {" WhisperTokenizer ", "whisper", "BPE", whisperDefaults, describeByteLevel, whisperTemplate},
      {" XLMRobertaTokenizer ", "xlm_roberta", "Unigram", robertaDefaults, describeXlmRoberta,
       xlmRobertaTemplate, false, xlmRobertaPieces, 3},
      {" CamembertTokenizer ", "xlm_roberta", "Unigram", camembertDefaults, describeCamembert,
       xlmRobertaTemplate, true, camembertPieces, 1}};
  const auto *found = std::ranges::find_if(
      classes, [&](const TokenizerClass &row) { return isAmong(withoutFast(name), row.names); });
  return found == std::end(classes) ? nullptr : found;
}

} // namespace kiln
