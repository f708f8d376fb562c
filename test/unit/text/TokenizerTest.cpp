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
  EXPECT_THAT(
      loadTokenizer({smallVocabulary}).tokenize("😀 Cafés!"),
      ElementsAre(FieldsAre(1, 0, 1), FieldsAre(4, 2, 6), FieldsAre(5, 6, 7), FieldsAre(6, 7, 8)));
}

TEST(Tokenizer, TakesCasingFromTheConfig) {
  Tokenizer cased =
      loadTokenizer({smallVocabulary, {"tokenizer_config.json", R"({"do_lower_case": false})"}});
  EXPECT_FALSE(cased.lowerCases());
  EXPECT_THAT(cased.tokenize("Cafe cafe"), ElementsAre(FieldsAre(1, 0, 4), FieldsAre(4, 5, 9)));
}

TEST(Tokenizer, ReadsAVocabularySavedOnWindows) {
  Tokenizer tokenizer = loadTokenizer({{"vocab.txt", "\xEF\xBB\xBF[UNK]\r\nword\r\n"}});
  EXPECT_THAT(tokenizer.tokenize("word x"), ElementsAre(FieldsAre(1, 0, 4), FieldsAre(0, 5, 6)));
}

TEST(Tokenizer, FillsThePairTemplate) {
  Tokenizer tokenizer = loadTokenizer({smallVocabulary});
  Encoding pair = tokenizer.encode(tokenizer.tokenize("!"), tokenizer.tokenize("cafes"));
  EXPECT_THAT(pair.types, ElementsAre(0, 0, 0, 1, 1, 1));
  EXPECT_EQ(pair.secondStart, 3U);
  EXPECT_EQ(tokenizer.pairOverhead(), 3U);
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
  EXPECT_THAT(refusalOf({{"tokenizer.json", R"({"model": {"vocab": {"a": 0}, "merges": []}})"}}),
              HasSubstr("'BPE'"));
  EXPECT_THAT(refusalOf({{"tokenizer.json", R"({"model": {"type": "Unigram", "vocab": []}})"}}),
              HasSubstr("'Unigram'"));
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
}

} // namespace
