// Reads tokenizer.json if there is one, and otherwise the older files of each kind of model.
#include "runtime/text/TokenizerSource.h"

#include "runtime/base/Error.h"
#include "runtime/text/SentencePieceFile.h"
#include "runtime/text/SpecialTokens.h"

#include <algorithm>

namespace kiln {

Error damagedTokenizer(std::string_view source, const Json::exception &error) {
  std::string_view reason = error.what();
  return badInput("the tokenizer files of '{}' are damaged: {:.200}; download or save them again",
                  source, reason.substr(reason.find("] ") + 2));
}

TokenizerSource::TokenizerSource(std::span<const TokenizerFile> files, std::string_view name)
    : name(name), files(files) {
  config = parseFile("tokenizer_config.json");
  if (!config.contains("added_tokens_decoder"))
    config.update(parseFile("special_tokens_map.json"));
  className = settingOr<std::string>(config, "tokenizer_class", "");
  if (className.ends_with("Fast"))
    className.resize(className.size() - 4);

  if (const std::string *json = contentsOf("tokenizer.json")) {
    readPipeline(*json);
  } else if (const std::string *lines = contentsOf("vocab.txt")) {
    if (lines->find('\0') != std::string::npos)
      throw badInput("{}/vocab.txt is not UTF-8 text; save it as UTF-8", name);
    model = "WordPiece";
    pieces.vocabulary = parseVocabularyLines(*lines);
  } else if (const std::string *object = contentsOf("vocab.json")) {
    readBytePairs(*object);
  } else if (const std::string *bytes = contentsOf("sentencepiece.bpe.model")) {
    readSentencePiece(*bytes);
  } else {
    throw badInput("'{}' has no tokenizer (tokenizer.json, vocab.txt, vocab.json or "
                   "sentencepiece.bpe.model); name one with --tokenizer_name",
                   name);
  }
  if (className.empty())
    className = usualClass();
}

void TokenizerSource::refuse(std::string_view part, std::string_view kind) const {
  throw badInput("the tokenizer of '{}' has the {} '{:.80}', which Kiln does not support; it has "
                 "BERT's WordPiece, RoBERTa's byte-level BPE and XLM-R's Unigram",
                 name, part, kind);
}

const std::string *TokenizerSource::contentsOf(std::string_view file) const {
  auto found = std::ranges::find(files, file, &TokenizerFile::name);
  return found == files.end() ? nullptr : &found->contents;
}

Json TokenizerSource::parseObject(std::string_view text, std::string_view file) const {
  Json object = parseJson(text, fmt::format("{}/{}", name, file));
  if (!object.is_object())
    throw badInput("{}/{}: expected a JSON object", name, file);
  return object;
}

Json TokenizerSource::parseFile(std::string_view file) const {
  return contentsOf(file) ? parseObject(*contentsOf(file), file) : Json::object();
}

void TokenizerSource::readPipeline(const std::string &original) {
  std::string text = original;
  std::optional<Pieces> tokens = extractPieces(text);
  std::optional<MergeList> pairs = extractMerges(text);
  // A mistake is looked for in the original, whose line numbers the user sees.
  pipeline = parseObject(tokens && Json::accept(text) ? text : original, "tokenizer.json");
  const Json &settings = pipeline.at("model");
  // Old files give no type.
  model = settingOr<std::string>(settings, "type",
                                 settings.contains("merges")   ? "BPE"
                                 : settings.contains("unk_id") ? "Unigram"
                                                               : "WordPiece");
  if (model != "WordPiece" && model != "BPE" && model != "Unigram")
    refuse("model", model);
  if (!tokens || !settings.at("vocab").empty() || tokens->scores.empty() == (model == "Unigram"))
    throw badInput("{}/tokenizer.json: model.vocab must {}", name,
                   model == "Unigram" ? "list tokens with scores" : "map tokens to ids");
  if (model == "BPE" && !pairs)
    throw badInput("{}/tokenizer.json: model.merges must list pairs of tokens", name);
  pieces = std::move(*tokens);
  merges = std::move(pairs).value_or(MergeList());
}

void TokenizerSource::readBytePairs(std::string_view vocabulary) {
  model = "BPE";
  std::optional<Vocabulary> tokens = parseVocabularyObject(vocabulary);
  if (!tokens)
    throw badInput("{}/vocab.json must map tokens to ids", name);
  pieces.vocabulary = std::move(*tokens);
  if (!contentsOf("merges.txt"))
    throw badInput("'{}' has vocab.json, but not the merges.txt that goes with it", name);
  std::string_view rest = *contentsOf("merges.txt");
  rest.remove_prefix(rest.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  for (size_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    line.remove_suffix(line.ends_with('\r') ? 1 : 0);
    if (!line.empty() && !line.starts_with("#version") && !merges.addSpaced(line))
      throw badInput("{}/merges.txt:{}: expected two tokens with a space between", name, number);
  }
}

/// fairseq, where these models were trained, put its own tokens in place of the file's first.
void TokenizerSource::readSentencePiece(std::string_view bytes) {
  model = "Unigram";
  std::optional<SentencePieceFile> file = parseSentencePieceFile(bytes);
  if (!file || file->pieces.size() < 3)
    throw badInput("{}/sentencepiece.bpe.model is damaged; download or save it again", name);
  compiledMap = file->characterMap;

  std::string spellings;
  std::vector<Vocabulary::Entry> entries;
  auto add = [&](std::string_view spelling, double score = 0) {
    entries.push_back({static_cast<uint32_t>(spellings.size()),
                       static_cast<uint32_t>(spelling.size()),
                       static_cast<int32_t>(entries.size())});
    spellings += spelling;
    pieces.scores.push_back(score);
  };
  auto special = [&](const char *key, const char *usual) {
    return spellingOfToken(settingOr<Json>(config, key, usual));
  };
  bool isCamembert = className == "CamembertTokenizer";
  add(isCamembert ? "<s>NOTUSED" : special("bos_token", "<s>"));
  add(special("pad_token", "<pad>"));
  add(isCamembert ? "</s>NOTUSED" : special("eos_token", "</s>"));
  add(special("unk_token", "<unk>"));
  if (isCamembert)
    add("<unk>NOTUSED", -100);
  for (auto [spelling, score] : std::span(file->pieces).subspan(isCamembert ? 1 : 3))
    add(spelling, score);
  add(special("mask_token", "<mask>"));
  pieces.vocabulary = {std::move(spellings), std::move(entries)};
}

std::string TokenizerSource::usualClass() const {
  std::string_view first = pieces.vocabulary.spellingOf(0);
  if (model == "WordPiece" && first == "<s>")
    return "MPNetTokenizer";
  if (model == "WordPiece")
    return pipeline.empty() || !config.empty() ? "BertTokenizer" : "";
  if (model == "BPE")
    return pipeline.empty() || first == "<s>" ? "RobertaTokenizer" : "";
  if (first == "<s>NOTUSED")
    return "CamembertTokenizer";
  return pipeline.empty() || first == "<s>" ? "XLMRobertaTokenizer" : "";
}

int32_t TokenizerSource::idOf(const std::string &spelling,
                              std::span<const AddedToken> added) const {
  if (auto token = std::ranges::find(added, spelling, &AddedToken::content); token != added.end())
    return token->id;
  if (std::optional<int32_t> id = pieces.vocabulary.find(spelling))
    return *id;
  throw badInput("the vocabulary of '{}' lacks the token '{:.80}'", name, spelling);
}

std::vector<Merge> TokenizerSource::resolveMerges() const {
  auto resolve = [&](std::string_view spelling) {
    std::optional<int32_t> id = pieces.vocabulary.find(spelling);
    return id ? *id : idOf(std::string(spelling));
  };
  std::vector<Merge> list;
  list.reserve(merges.entries.size());
  for (auto [offset, leftSize, size] : merges.entries) {
    std::string_view whole = std::string_view(merges.spellings).substr(offset, size);
    list.push_back(
        {resolve(whole.substr(0, leftSize)), resolve(whole.substr(leftSize)), resolve(whole)});
  }
  return list;
}

std::vector<Json> TokenizerSource::stepsOf(const char *stage) const {
  Json step = pipeline.value(stage, Json());
  if (step.is_null())
    return {};
  for (const char *key : {"normalizers", "pretokenizers", "processors"})
    if (step.contains(key))
      return step[key].get<std::vector<Json>>();
  return std::vector<Json>(1, step);
}

static std::string decodeBase64(std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  uint32_t bits = 0, count = 0;
  for (char digit : text.substr(0, text.find('='))) {
    bits = bits << 6 | (digits.find(digit) & 63);
    count += 6;
    if (count >= 8)
      bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

std::optional<CharacterMap> TokenizerSource::characterMap() const {
  std::string compiled(compiledMap);
  for (const Json &step : stepsOf("normalizer"))
    if (compiled.empty() && step.at("type") == "Precompiled")
      compiled = decodeBase64(settingOr<std::string>(step, "precompiled_charsmap", ""));
  std::optional<CharacterMap> map = CharacterMap::parse(compiled);
  if (!map && !compiled.empty())
    throw badInput("the tokenizer of '{}' has a damaged table of characters; download or save it "
                   "again",
                   name);
  return map;
}

} // namespace kiln
