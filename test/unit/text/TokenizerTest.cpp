// Loading a tokenizer's files, and refusing those that are damaged or not supported. Agreement with
// `tokenizers` is tested in test/parity.
#include "runtime/text/Tokenizer.h"
#include "runtime/base/Error.h"

#include <gmock/gmock.h>

using namespace kiln;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;

namespace {

const TokenizerFile smallVocabulary{"vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\ncafe\n##s\n!\n"};

Tokenizer loadTokenizer(const std::vector<TokenizerFile> &files) { return {files, "model"}; }

std::string refusalOf(const std::vector<TokenizerFile> &files) {
  try {
    loadTokenizer(files);
  } catch (const Error &error) {
    EXPECT_EQ(error.status(), ExitStatus::BadInput);
    return error.what();
  }
  return "no error";
}

TEST(Tokenizer, CountsOffsetsInCodePoints) {
  EXPECT_THAT(loadTokenizer({smallVocabulary}).tokenize("😀 Cafés!"),
              ElementsAre(FieldsAre(1, 0, 1, 0), FieldsAre(4, 2, 6, 1), FieldsAre(5, 6, 7, 1),
                          FieldsAre(6, 7, 8, 2)));
}

TEST(Tokenizer, TakesCasingFromTheConfig) {
  Tokenizer cased =
      loadTokenizer({smallVocabulary, {"tokenizer_config.json", R"({"do_lower_case": false})"}});
  EXPECT_FALSE(cased.lowerCases());
  EXPECT_THAT(cased.tokenize("Cafe cafe"),
              ElementsAre(FieldsAre(1, 0, 4, 0), FieldsAre(4, 5, 9, 1)));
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
  EXPECT_THAT(tokenizer.tokenize("word x"),
              ElementsAre(FieldsAre(1, 0, 4, 0), FieldsAre(0, 5, 6, 1)));
}

TEST(Tokenizer, FillsThePairTemplate) {
  Tokenizer tokenizer = loadTokenizer({smallVocabulary});
  Encoding pair = tokenizer.encode(tokenizer.tokenize("!"), tokenizer.tokenize("cafes"));
  EXPECT_THAT(pair.types, ElementsAre(0, 0, 0, 1, 1, 1));
  EXPECT_EQ(pair.secondStart, 3U);
  EXPECT_EQ(tokenizer.pairOverhead(), 3U);
}

TEST(Tokenizer, DecodesWordPieces) {
  Tokenizer tokenizer = loadTokenizer({smallVocabulary});
  EXPECT_EQ(tokenizer.decode({{2, 4, 5, 6, 4, 99}}), "[CLS] cafes! cafe");
  EXPECT_EQ(tokenizer.decode({{2, 5, 3}}, /*skipSpecial=*/true), "##s");
  EXPECT_EQ(tokenizer.spelling(5), "##s");
}

TEST(Tokenizer, NumbersAndDecodesByteLevelWords) {
  Tokenizer tokenizer = loadTokenizer(
      {{"vocab.json", R"({"<s>": 0, "</s>": 1, "a": 2, "Ġ": 3, "Ġa": 4, "Ã": 5, "©": 6, "â": 7})"},
       {"merges.txt", "#version: 0.2\r\nĠ a\r\n"}});
  EXPECT_THAT(tokenizer.tokenize("a aé"),
              ElementsAre(FieldsAre(2, 0, 1, 0), FieldsAre(4, 2, 3, 1), FieldsAre(5, 3, 4, 1),
                          FieldsAre(6, 3, 4, 1)));
  EXPECT_THAT(tokenizer.tokenizeWords({{"a", "", "a"}}),
              ElementsAre(FieldsAre(4, testing::_, 1, 0), FieldsAre(4, testing::_, 1, 2)));
  EXPECT_EQ(tokenizer.decode({{0, 4, 5, 6, 7, 6, 2, 6}}, /*skipSpecial=*/true), " aé\uFFFDa\uFFFD");
}

TEST(Tokenizer, NumbersAndDecodesUnigramWords) {
  Tokenizer tokenizer = loadTokenizer({{"tokenizer.json", R"({"model": {"unk_id": 3, "vocab": [
      ["<s>", 0], ["<pad>", 0], ["</s>", 0], ["<unk>", 0], ["▁a", -1.5], ["b", -2e0]]}})"}});
  EXPECT_THAT(tokenizer.tokenize("ab  axy"),
              ElementsAre(FieldsAre(4, 0, 1, 0), FieldsAre(5, 1, 2, 0), FieldsAre(4, 4, 5, 1),
                          FieldsAre(3, 5, 7, 1)));
  EXPECT_EQ(tokenizer.decode({{4, 5, 4}}), "ab a");
}

TEST(Tokenizer, AsksOnlyForTheFilesThatItNeeds) {
  std::vector<std::string> asked;
  auto files = collectTokenizerFiles([&](std::string_view name) {
    asked.emplace_back(name);
    return name == "tokenizer.json" ? std::optional<std::string>("{}") : std::nullopt;
  });
  EXPECT_THAT(files, ElementsAre(FieldsAre("tokenizer.json", "{}")));
  EXPECT_THAT(asked, testing::Not(testing::Contains("vocab.txt")));
}

TEST(Tokenizer, NamesWhatItDoesNotSupport) {
  EXPECT_THAT(refusalOf({{"tokenizer.json", R"({"model": {"type": "WordLevel"}})"}}),
              HasSubstr("'WordLevel'"));
  EXPECT_THAT(
      refusalOf({{"tokenizer.json",
                  R"({"model": {"vocab": {"a": 0}, "merges": [], "byte_fallback": true}})"}}),
      HasSubstr("'byte_fallback'"));
  EXPECT_THAT(
      refusalOf({smallVocabulary,
                 {"tokenizer_config.json", R"({"tokenizer_class": "BertJapaneseTokenizer"})"}}),
      HasSubstr("BertJapaneseTokenizer"));
}

TEST(Tokenizer, NamesWhatIsDamaged) {
  EXPECT_THAT(refusalOf({}), HasSubstr("--tokenizer_name"));
  EXPECT_THAT(refusalOf({{"vocab.txt", "a\nb\n"}}), HasSubstr("lacks the token '[UNK]'"));
  EXPECT_THAT(refusalOf({{"tokenizer.json", "{\"model\": {\"vocab\": {\n\"a\": 0\n}}\n,]"}}),
              HasSubstr("model/tokenizer.json:4"));
  EXPECT_THAT(refusalOf({{"tokenizer.json", R"({"model": {"vocab": {"a": -1}}})"}}),
              HasSubstr("must map tokens to ids"));
  EXPECT_THAT(refusalOf({smallVocabulary, {"tokenizer_config.json", R"({"do_lower_case": 3})"}}),
              HasSubstr("damaged"));
  EXPECT_THAT(refusalOf({{"vocab.json", R"({"a": 0})"}}), HasSubstr("not the merges.txt"));
  EXPECT_THAT(refusalOf({{"vocab.json", R"({"a": 0})"}, {"merges.txt", "a a"}}),
              HasSubstr("lacks the token 'aa'"));
  EXPECT_THAT(refusalOf({{"sentencepiece.bpe.model", "\n\x7F"}}), HasSubstr("is damaged"));
}

} // namespace
