// tokenizer.json takes precedence over the legacy files, as it does in `transformers`.
#include "runtime/io/tokenizer/VocabularyFiles.h"

#include "runtime/io/tokenizer/Steps.h"

#include <algorithm>

namespace kiln {

const std::string *TokenizerSource::find(std::string_view file) const {
  auto found = std::ranges::find(files, file, &TokenizerFile::name);
  return found == files.end() ? nullptr : &found->contents;
}

std::string TokenizerSource::pathOf(std::string_view file) const {
  return fmt::format("{}/{}", name, file);
}

Json TokenizerSource::parseObject(std::string_view file) const {
  Json object = find(file) ? parsePythonJson(*find(file), pathOf(file)) : Json::object();
  if (!object.is_object())
    throw badInput("{} must hold a JSON object", pathOf(file));
  return object;
}

/// Old files do not give the model's type.
static std::string inferModelType(const Json &model) {
  if (model.contains("merges"))
    return "BPE";
  if (model.contains("unk_id"))
    return "Unigram";
  return model.contains("continuing_subword_prefix") ? "WordPiece" : "WordLevel";
}

static VocabularyFile readTokenizerJson(const std::string &original, std::string path) {
  std::string text = original;
  std::optional<Pieces> pieces = extractPieces(text);
  std::optional<MergeList> merges = extractMerges(text);
  Json stages;
  try {
    stages = parseJson(text, path);
  } catch (const Error &) {
    // Parse the original again, so that the error has its line numbers.
    parseJson(original, path);
    throw;
  }
  if (!stages.contains("model") || !stages["model"].is_object())
    throw badInput("{}: model must be a JSON object", path);
  Json &model = stages["model"];
  model.emplace("type", inferModelType(model));
  std::string type = Step(Json{{"type", model["type"]}}, "model", path).type();
  if (!pieces || !model["vocab"].empty() || pieces->scores.empty() == (type == "Unigram"))
    throw badInput("{}: model.vocab must {}", path,
                   type == "Unigram" ? "list tokens with scores" : "map tokens to ids");
  if (type == "BPE" && !merges)
    throw badInput("{}: model.merges must list pairs of tokens", path);
  return {path, type, std::move(*pieces), std::move(merges).value_or(MergeList()),
          ConfigObject(std::move(stages), path, "tokenizers.tokenizer")};
}

static MergeList readMergeLines(const TokenizerSource &source) {
  if (!source.find("merges.txt"))
    throw badInput("'{}' has vocab.json, but not the merges.txt that goes with it", source.name);
  std::string_view rest = *source.find("merges.txt");
  rest.remove_prefix(rest.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  MergeList merges;
  for (size_t number = 1; !rest.empty(); ++number) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    line.remove_suffix(line.ends_with('\r') ? 1 : 0);
    if (!line.empty() && !line.starts_with("#version") && !merges.addSpaced(line))
      throw badInput("{}:{}: expected two tokens with a space between", source.pathOf("merges.txt"),
                     number);
  }
  return merges;
}

VocabularyFile readVocabularyFile(const TokenizerSource &source) {
  if (const std::string *text = source.find("tokenizer.json"))
    return readTokenizerJson(*text, source.pathOf("tokenizer.json"));
  if (const std::string *lines = source.find("vocab.txt")) {
    std::string path = source.pathOf("vocab.txt");
    if (lines->find('\0') != std::string::npos)
      throw badInput("{} is not UTF-8 text; save it as UTF-8", path);
    return {path, "WordPiece", {parseVocabularyLines(*lines)}};
  }
  if (const std::string *object = source.find("vocab.json")) {
    std::string path = source.pathOf("vocab.json");
    std::optional<Vocabulary> vocabulary = parseVocabularyObject(*object);
    if (!vocabulary)
      throw badInput("{} must map tokens to ids", path);
    return {path, "BPE", {std::move(*vocabulary)}, readMergeLines(source)};
  }
  for (const char *name : {"sentencepiece.bpe.model", "spm.model"})
    if (source.find(name))
      return {source.pathOf(name), "Unigram"};
  throw badInput("'{}' has no tokenizer (tokenizer.json, vocab.txt, vocab.json, "
                 "sentencepiece.bpe.model or spm.model); name one with --tokenizer_name",
                 source.name);
}

} // namespace kiln
