// Each template is written as a post-processor of tokenizer.json, with the ids of its tokens.
#include "runtime/io/tokenizer/TokenizerTemplates.h"

#include "runtime/io/tokenizer/WhisperLanguages.h"

namespace kiln {
namespace {

/// Returns [token, id], the form that post-processors use.
Json tokenWithId(const std::string &tokenText, const TokenizerDescription &description) {
  const AddedToken *added = description.added.find(tokenText);
  std::optional<int32_t> id =
      added ? added->id : description.vocabulary.pieces.vocabulary.find(tokenText);
  if (!id)
    throw badInput("{} lacks the token '{:.80}'", description.vocabulary.path, tokenText);
  return Json::array({tokenText, *id});
}

Json surround(std::string_view type, std::string_view first, std::string_view last,
              const TokenizerConfig &config, const TokenizerDescription &description) {
  return {{"type", type},
          {"cls", tokenWithId(config.requireSpecialToken(first), description)},
          {"sep", tokenWithId(config.requireSpecialToken(last), description)}};
}

/// Builds a `TemplateProcessing` in which the second text and everything after it have type id 1.
class TemplateWriter {
public:
  explicit TemplateWriter(const TokenizerDescription &description) : description(description) {}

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
  const TokenizerDescription &description;
  Json pieces, single, tokens;
  int type = 0;
};

} // namespace

Json bertTemplate(const TokenizerConfig &config, const TokenizerDescription &description) {
  return surround("BertProcessing", "cls_token", "sep_token", config, description);
}

Json mpNetTemplate(const TokenizerConfig &config, const TokenizerDescription &description) {
  Json step = surround("RobertaProcessing", "cls_token", "sep_token", config, description);
  step["add_prefix_space"] = false;
  return step;
}

Json robertaTemplate(const TokenizerConfig &config, const TokenizerDescription &description) {
  Json step = surround("RobertaProcessing", "cls_token", "sep_token", config, description);
  step["trim_offsets"] = config->get("trim_offsets", true);
  step["add_prefix_space"] = config->get("add_prefix_space", false);
  return step;
}

Json xlmRobertaTemplate(const TokenizerConfig &config, const TokenizerDescription &description) {
  Json step = surround("RobertaProcessing", "bos_token", "eos_token", config, description);
  step["trim_offsets"] = false;
  return step;
}

Json storedTemplate(const TokenizerConfig &config, const TokenizerDescription &description) {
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

Json whisperTemplate(const TokenizerConfig &config, const TokenizerDescription &description) {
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
  single.addToken(config.requireSpecialToken("eos_token"));
  pair.startSecond(single);
  pair.addText();
  pair.addToken(config.requireSpecialToken("eos_token"));
  return pair.finish();
}

} // namespace kiln
