// Loading a tokenizer's files, and refusing those that are damaged or not supported. Agreement with
// `tokenizers` is tested in test/parity.
#include "runtime/io/tokenizer/Tokenizer.h"
#include "ExpectError.h"

#include <algorithm>
#include <map>

using namespace kiln;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

namespace {

const TokenizerFile smallVocabulary{"vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\ncafe\n##s\n!\n"};

/// Loads the files as those of a checkpoint of this model type.
Tokenizer loadTokenizer(std::vector<TokenizerFile> files, const std::string &modelType = "bert",
                        const TokenizerOverrides &overrides = {}) {
  files.push_back({"config.json", R"({"model_type": ")" + modelType + "\"}"});
  auto read = [&](std::string_view name) {
    auto file = std::ranges::find(files, name, &TokenizerFile::name);
    return file == files.end() ? std::nullopt : std::optional(file->contents);
  };
  return {collectTokenizerFiles(read), "model", overrides};
}

auto isToken(int32_t id, uint32_t begin, uint32_t end, int32_t word) {
  return FieldsAre(id, begin, end, word, testing::_, testing::_);
}

std::vector<int32_t> idsOf(const Encoding &encoding) {
  std::vector<int32_t> ids(encoding.tokens.size());
  std::ranges::transform(encoding.tokens, ids.begin(), &Token::id);
  return ids;
}

std::string refusalOf(const std::vector<TokenizerFile> &files,
                      const std::string &modelType = "bert",
                      const TokenizerOverrides &overrides = {}) {
  try {
    loadTokenizer(files, modelType, overrides);
  } catch (const Error &error) {
    EXPECT_EQ(error.status(), ExitStatus::BadInput);
    return error.what();
  }
  return "no error";
}

TEST(Tokenizer, CountsOffsetsInCodePoints) {
  EXPECT_THAT(loadTokenizer({smallVocabulary}).tokenize("😀 Cafés!"),
              ElementsAre(isToken(1, 0, 1, 0), isToken(4, 2, 6, 1), isToken(5, 6, 7, 1),
                          isToken(6, 7, 8, 2)));
}

TEST(Tokenizer, TakesCasingFromTheConfig) {
  Tokenizer cased =
      loadTokenizer({smallVocabulary, {"tokenizer_config.json", R"({"do_lower_case": false})"}});
  EXPECT_FALSE(cased.lowerCases());
  EXPECT_THAT(cased.tokenize("Cafe cafe"), ElementsAre(isToken(1, 0, 4, 0), isToken(4, 5, 9, 1)));
}

TEST(Tokenizer, RefusesAnIdThatIsNoInteger) {
  auto refusalOfId = [](const std::string &id) {
    return refusalOf({smallVocabulary, {"added_tokens.json", R"({"<new>": )" + id + "}"}});
  };
  for (const char *id : {"1e66", "7.5", "18446744073709551615"})
    EXPECT_THAT(refusalOfId(id), HasSubstr("is not a whole number, or is out of range"));
  EXPECT_EQ(refusalOfId("7.0"), "no error");
}

TEST(Tokenizer, ReadsAVocabularySavedOnWindows) {
  Tokenizer tokenizer = loadTokenizer({{"vocab.txt", "\xEF\xBB\xBF[UNK]\r\nword\r\n"}});
  EXPECT_THAT(tokenizer.tokenize("word x"), ElementsAre(isToken(1, 0, 4, 0), isToken(0, 5, 6, 1)));
}

TEST(Tokenizer, FillsThePairTemplate) {
  Tokenizer tokenizer = loadTokenizer({smallVocabulary});
  Encoding pair = tokenizer.encode(tokenizer.tokenize("!"), tokenizer.tokenize("cafes"));
  EXPECT_THAT(pair.types, ElementsAre(0, 0, 0, 1, 1, 1));
  EXPECT_EQ(pair.secondStart, 3U);
  EXPECT_EQ(tokenizer.numSpecialTokensPair(), 3U);
}

TEST(Tokenizer, DecodesWordPieces) {
  Tokenizer tokenizer = loadTokenizer({smallVocabulary});
  EXPECT_EQ(tokenizer.decode({{2, 4, 5, 6, 4, 99}}), "[CLS] cafes! cafe");
  EXPECT_EQ(tokenizer.decode({{2, 5, 3}}, /*skipSpecial=*/true), "##s");
  EXPECT_EQ(tokenizer.idToToken(5), "##s");
}

TEST(Tokenizer, NumbersAndDecodesByteLevelWords) {
  Tokenizer tokenizer = loadTokenizer(
      {{"vocab.json", R"({"<s>": 0, "</s>": 1, "a": 2, "Ġ": 3, "Ġa": 4, "Ã": 5, "©": 6, "â": 7})"},
       {"merges.txt", "#version: 0.2\r\nĠ a\r\n"}},
      "roberta");
  EXPECT_THAT(tokenizer.encode(tokenizer.tokenize("a aé")).tokens,
              ElementsAre(isToken(0, 0, 0, -1), isToken(2, 0, 1, 0), isToken(4, 2, 3, 1),
                          isToken(5, 3, 4, 1), isToken(6, 3, 4, 1), isToken(1, 0, 0, -1)));
  EXPECT_THAT(tokenizer.encode(tokenizer.tokenizeWords({{"a", "", "a"}})).tokens,
              ElementsAre(isToken(0, 0, 0, -1), isToken(4, 0, 1, 0), isToken(4, 0, 1, 2),
                          isToken(1, 0, 0, -1)));
  EXPECT_EQ(tokenizer.decode({{0, 4, 5, 6, 7, 6, 2, 6}}, /*skipSpecial=*/true), " aé\uFFFDa\uFFFD");
}

TEST(Tokenizer, GemmaPadsOnTheLeftUnlessAFileSaysOtherwise) {
  auto sideOf = [](const std::string &padding, const std::string &config) {
    std::string stages = R"({"model": {"vocab": {"<unk>": 0}, "merges": []}, "padding": )";
    return loadTokenizer(
               {{"tokenizer.json", stages + padding + "}"}, {"tokenizer_config.json", config}},
               "gemma3_text")
        .paddingSide();
  };
  EXPECT_EQ(sideOf("null", "{}"), Side::Left);
  EXPECT_EQ(sideOf(R"({"direction": "Right"})", "{}"), Side::Right);
  EXPECT_EQ(sideOf(R"({"direction": "Right"})", R"({"padding_side": "left"})"), Side::Left);
}

TEST(Tokenizer, NumbersAndDecodesUnigramWords) {
  Tokenizer tokenizer = loadTokenizer({{"tokenizer.json", R"({"model": {"unk_id": 3, "vocab": [
      ["<s>", 0], ["<pad>", 0], ["</s>", 0], ["<unk>", 0], ["▁a", -1.5], ["b", -2e0]]}})"}},
                                      "xlm-roberta");
  EXPECT_THAT(tokenizer.tokenize("ab  axy"), ElementsAre(isToken(4, 0, 1, 0), isToken(5, 1, 2, 0),
                                                         isToken(4, 4, 5, 1), isToken(3, 5, 7, 1)));
  EXPECT_EQ(tokenizer.decode({{4, 5, 4}}), "ab a");
}

TEST(Tokenizer, AsksOnlyForTheFilesThatItNeeds) {
  std::vector<std::string> asked;
  auto files = collectTokenizerFiles([&](std::string_view name) {
    asked.emplace_back(name);
    return name == "tokenizer.json" ? std::optional<std::string>("{}") : std::nullopt;
  });
  EXPECT_THAT(
      files, ElementsAre(FieldsAre("tokenizer.json", "{}"),
                         FieldsAre("tokenizer_config.json", HasSubstr("PreTrainedTokenizerFast"))));
  EXPECT_THAT(asked, testing::Not(testing::Contains("vocab.txt")));
}

TEST(Tokenizer, KnowsAnUnrecordedClassInAnArtifactByItsVocabulary) {
  std::map<std::string_view, std::string> embedded = {{"config.json", R"({"model_type": "bert"})"},
                                                      {"vocab.json", R"({"<s>": 0, "</s>": 1})"},
                                                      {"merges.txt", ""}};
  auto read = [&](std::string_view name) {
    return embedded.contains(name) ? std::optional(embedded[name]) : std::nullopt;
  };
  EXPECT_EQ(Tokenizer(collectSeparateTokenizerFiles(read, "a.pef"), "a.pef").numSpecialTokensPair(),
            4U);
}

TEST(Tokenizer, NeverGivesATokenThatNoMergeReaches) {
  Tokenizer tokenizer = loadTokenizer(
      {{"vocab.json", R"({"a": 0, "b": 1, "ab": 2, "ba": 3})"}, {"merges.txt", "a b\n"}}, "gpt2");
  // The second round finds the words that the first has seen.
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(idsOf(tokenizer.encode(tokenizer.tokenize("ab"))), ElementsAre(2));
    EXPECT_THAT(idsOf(tokenizer.encode(tokenizer.tokenize("ba"))), ElementsAre(1, 0));
  }
}

TEST(Tokenizer, ReadsTheLengthLimit) {
  auto limitOf = [](const std::string &settings) {
    return readModelMaxLength(
        std::vector<TokenizerFile>{{"tokenizer_config.json", "{" + settings + "}"}});
  };
  EXPECT_EQ(limitOf(R"("model_max_length": 8, "max_len": 9)"), 8U);
  EXPECT_EQ(limitOf(R"("max_len": 9)"), 9U);
  EXPECT_EQ(limitOf(R"("model_max_length": null, "max_len": 9)"), std::nullopt);
  EXPECT_EQ(limitOf(R"("model_max_length": 1000000000000000019884624838656)"), std::nullopt);
  EXPECT_EQ(limitOf(R"("model_max_length": Infinity)"), std::nullopt);
  EXPECT_EQ(limitOf(""), std::nullopt);
  EXPECT_BAD_INPUT(limitOf(R"("model_max_length": "long")"), R"(model_max_length is "long")");
}

TEST(Tokenizer, LetsArgumentsWinOverTheFiles) {
  Tokenizer tokenizer = loadTokenizer(
      {smallVocabulary,
       {"tokenizer_config.json", R"({"truncation_side": "right"})"},
       {"special_tokens_map.json", R"({"sep_token": "[PAD]", "cls_token": "[UNK]"})"}},
      "bert", {R"({"sep_token": "!", "truncation_side": "left"})"});
  std::vector<Token> tokens = tokenizer.tokenize("cafes");
  EXPECT_THAT(idsOf(tokenizer.encode(tokenizer.truncate(tokens, 1))), ElementsAre(1, 5, 6));
  EXPECT_THAT(refusalOf({smallVocabulary}, "bert", {R"({"gguf_file": "a"})"}),
              HasSubstr(R"(arguments in 'model': gguf_file is "a")"));
}

TEST(Tokenizer, LowersTheCaseAfterItFindsSpecialTokens) {
  Tokenizer tokenizer =
      loadTokenizer({smallVocabulary, {"tokenizer_config.json", R"({"do_lower_case": false})"}},
                    "bert", {.lowerCases = true});
  EXPECT_THAT(idsOf(tokenizer.encode(tokenizer.tokenize("CAFE [SEP] É"))),
              ElementsAre(2, 4, 3, 1, 3));
}

TEST(Tokenizer, NamesWhatItDoesNotSupport) {
  EXPECT_THAT(refusalOf({{"tokenizer.json", R"({"model": {"type": "Morfessor"}})"}}),
              HasSubstr(R"(model/tokenizer.json: model.type is "Morfessor")"));
  EXPECT_THAT(refusalOf({smallVocabulary}, "t5"), HasSubstr("tokenizer_class is missing"));
}

TEST(Tokenizer, NamesWhatIsDamaged) {
  EXPECT_THAT(refusalOf({}), HasSubstr("--tokenizer_name"));
  EXPECT_THAT(refusalOf({{"vocab.txt", "a\nb\n"}}), HasSubstr("lacks the token '[UNK]'"));
  EXPECT_THAT(refusalOf({{"tokenizer.json", "{\"model\": {\"vocab\": {\n\"a\": 0\n}}\n,]"}}),
              HasSubstr("model/tokenizer.json:4"));
  EXPECT_THAT(refusalOf({{"tokenizer.json", R"({"model": {"vocab": {"a": -1}}})"}}),
              HasSubstr("must map tokens to ids"));
  EXPECT_THAT(refusalOf({smallVocabulary, {"tokenizer_config.json", R"({"do_lower_case": 3})"}}),
              HasSubstr("do_lower_case is 3"));
  EXPECT_THAT(refusalOf({{"vocab.json", R"({"a": 0})"}}), HasSubstr("not the merges.txt"));
  EXPECT_THAT(refusalOf({{"vocab.json", R"({"a": 0})"}, {"merges.txt", "a a"}}, "roberta"),
              HasSubstr("lacks the token 'aa'"));
  EXPECT_THAT(refusalOf({{"sentencepiece.bpe.model", "\n\x7F"}}, "camembert"),
              HasSubstr("is damaged"));
}

} // namespace
