// The tokenizer classes of `transformers`, which take only the tables from tokenizer.json and all
// else from tokenizer_config.json.
#include "runtime/text/SpecialTokens.h"
#include "runtime/text/TokenizerRecipe.h"
#include "runtime/text/TokenizerSource.h"
#include "runtime/text/Unigram.h"
#include "runtime/text/WordPiece.h"

#include <algorithm>

namespace kiln {
namespace {

class ClassRecipe : public TokenizerRecipe {
public:
  explicit ClassRecipe(TokenizerSource &source) : source(source), config(source.config) {}

  void makeBert() {
    config.emplace("unk_token", "[UNK]");
    config.emplace("sep_token", "[SEP]");
    config.emplace("pad_token", "[PAD]");
    config.emplace("cls_token", "[CLS]");
    config.emplace("mask_token", "[MASK]");
    readSpecials("WordPiece");
    useBertTemplate(*this, idOf("cls_token"), idOf("sep_token"));
    useWordPiece();
  }

  void makeMpNet() {
    config.emplace("unk_token", "[UNK]");
    addFairseqDefaults();
    for (const char *key : {"bos_token", "eos_token", "sep_token", "cls_token", "unk_token",
                            "pad_token", "mask_token"})
      if (config[key].is_string())
        config[key] = {{"content", config[key]}, {"lstrip", std::string_view(key) == "mask_token"}};
    readSpecials("WordPiece");
    useRobertaTemplate(*this, idOf("cls_token"), idOf("sep_token"));
    trimsOffsets = true;
    useWordPiece();
  }

  void makeRoberta() {
    addFairseqDefaults();
    readSpecials("BPE");
    useRobertaTemplate(*this, idOf("cls_token"), idOf("sep_token"));
    trimsOffsets = settingOr(config, "trim_offsets", true);
    useBytePairs();
  }

  void makeWhisper() {
    for (const char *key : {"bos_token", "eos_token", "unk_token"})
      config.emplace(key, "<|endoftext|>");
    readSpecials("BPE");
    using enum TemplateItem::Kind;
    single = {{Special, 0, source.idOf("<|startoftranscript|>", addedTokens)},
              {Special, 0, source.idOf("<|notimestamps|>", addedTokens)},
              {FirstText, 0}};
    pair = single;
    single.push_back({Special, 0, idOf("eos_token")});
    pair.insert(pair.end(), {{SecondText, 1}, {Special, 1, idOf("eos_token")}});
    useBytePairs();
  }

  void makeXlmRoberta() {
    addFairseqDefaults();
    useUnigram();
  }

  void makeCamembert() {
    addFairseqDefaults();
    if (config["mask_token"].is_string())
      config["mask_token"] = {{"content", config["mask_token"]}, {"lstrip", true}};
    if (!source.pipeline.empty() && !config.contains("extra_special_tokens"))
      config.emplace("additional_special_tokens",
                     Json::array({"<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"}));
    useUnigram();
  }

private:
  void addFairseqDefaults() {
    config.emplace("bos_token", "<s>");
    config.emplace("eos_token", "</s>");
    config.emplace("sep_token", "</s>");
    config.emplace("cls_token", "<s>");
    config.emplace("unk_token", "<unk>");
    config.emplace("pad_token", "<pad>");
    config.emplace("mask_token", "<mask>");
  }

  void readSpecials(std::string_view kind) {
    if (source.model != kind)
      source.refuse("class " + source.className + " with the model", source.model);
    addedTokens = readAddedTokens(config, source.parseFile("added_tokens.json"), source.pipeline,
                                  source.pieces.vocabulary);
  }

  int32_t idOf(const char *key) const {
    return source.idOf(spellingOfToken(config.at(key)), addedTokens);
  }

  int32_t unknownInVocabulary() const {
    return source.idOf(spellingOfToken(config.at("unk_token")));
  }

  void useWordPiece() {
    bool lowerCase = settingOr(config, "do_lower_case", true);
    normalizer = {true, settingOr(config, "tokenize_chinese_chars", true),
                  settingOr(config, "strip_accents", lowerCase), lowerCase};
    WordPiece::Settings settings{unknownInVocabulary()};
    model = std::make_unique<WordPiece>(std::move(source.pieces.vocabulary), settings);
  }

  void useBytePairs() {
    keepsPrefixSpace = settingOr(config, "add_prefix_space", false);
    std::vector<Merge> merges = source.resolveMerges();
    model = std::make_unique<BytePairs>(std::move(source.pieces.vocabulary), std::move(merges),
                                        keepsPrefixSpace);
  }

  void useUnigram() {
    readSpecials("Unigram");
    useRobertaTemplate(*this, idOf("bos_token"), idOf("eos_token"));
    normalizer.map = source.characterMap();
    Unigram::Settings settings{unknownInVocabulary()};
    if (!settingOr(config, "add_prefix_space", true))
      settings.prefix = Unigram::Prefix::None;
    model = std::make_unique<Unigram>(std::move(source.pieces.vocabulary),
                                      std::move(source.pieces.scores), settings);
  }

  TokenizerSource &source;
  Json &config;
};

} // namespace

std::optional<TokenizerRecipe> recipeOfClass(TokenizerSource &source) {
  constexpr std::pair<std::string_view, void (ClassRecipe::*)()> classes[] = {
      {"BertTokenizer", &ClassRecipe::makeBert},
      {"CamembertTokenizer", &ClassRecipe::makeCamembert},
      {"ConvBertTokenizer", &ClassRecipe::makeBert},
      {"DistilBertTokenizer", &ClassRecipe::makeBert},
      {"ElectraTokenizer", &ClassRecipe::makeBert},
      {"MobileBertTokenizer", &ClassRecipe::makeBert},
      {"MPNetTokenizer", &ClassRecipe::makeMpNet},
      {"RobertaTokenizer", &ClassRecipe::makeRoberta},
      {"SqueezeBertTokenizer", &ClassRecipe::makeBert},
      {"WhisperTokenizer", &ClassRecipe::makeWhisper},
      {"XLMRobertaTokenizer", &ClassRecipe::makeXlmRoberta}};
  for (auto [name, make] : classes) {
    if (name != source.className)
      continue;
    ClassRecipe recipe(source);
    (recipe.*make)();
    return std::move(static_cast<TokenizerRecipe &>(recipe));
  }
  return std::nullopt;
}

} // namespace kiln
