// Tests the file layouts of a corpus, and slices of a file.
#include "runtime/io/data/Corpus.h"
#include "ExpectError.h"
#include "ScratchDirectory.h"

namespace kiln {
namespace {

using testing::ElementsAre;

std::vector<std::string> textsOf(const std::string &name, std::string_view contents,
                                 bool skip = false) {
  ScratchDirectory directory;
  BadExamples bad(skip);
  return readCorpus({directory.write(name, contents)}, bad);
}

TEST(Texts, EveryLayoutGivesTheSameTexts) {
  auto expected = ElementsAre("a", "", "é");
  EXPECT_THAT(textsOf("a.txt", "a\n\né\n"), expected);
  EXPECT_THAT(textsOf("a.raw", "\xEF\xBB\xBF"
                               "a\r\n\r\né"),
              expected);
  EXPECT_THAT(textsOf("a.jsonl", "{\"text\": \"a\"}\n\n{\"text\": \"\"}\n{\"text\": \"é\"}"),
              expected);
  EXPECT_THAT(textsOf("A.JSON", R"( [{"text": "a"}, {"text": ""}, {"text": "é"}])"), expected);
}

TEST(Texts, ErrorsNameThePlace) {
  EXPECT_BAD_INPUT(textsOf("a.txt", "fine\ncaf\xE9\n"), "a.txt:2: the line is not UTF-8");
  EXPECT_BAD_INPUT(textsOf("a.jsonl", "{\"text\": \"a\"}\n{\"body\": \"b\"}"),
                   "a.jsonl:2: the column 'text' has no value");
  EXPECT_BAD_INPUT(textsOf("a.json", R"([{"text": "a"}, 5])"), "a.json: [1]: expected");
  EXPECT_BAD_INPUT(textsOf("a.txt", " \n\n"), "holds no text");
  EXPECT_BAD_INPUT(textsOf("a.csv", "x,y\na,1\n"), "its columns are 'x', 'y'");
  EXPECT_THAT(textsOf("a.txt", "\uFFFD\ncaf\xE9\n", /*skip=*/true), ElementsAre("\uFFFD"));
}

TEST(DataSource, PartsMeetAtTheNearestRowAndTiesGoToEven) {
  for (auto [rows, heldOut] : {std::pair{10U, 0U}, {11, 1}, {30, 2}, {50, 2}, {1000, 50}}) {
    std::vector<int> head(rows), tail(rows);
    DataSource{.toPercent = 5}.select(head);
    DataSource{.fromPercent = 5}.select(tail);
    EXPECT_EQ(head.size(), heldOut);
    EXPECT_EQ(tail.size(), rows - heldOut);
  }
}

TEST(DataSource, NamesTheFlagsWhenAPartRoundsToNoExample) {
  std::vector<int> examples(10);
  EXPECT_BAD_INPUT(DataSource{.toPercent = 5}.selectExamples(examples),
                   "rounds to none; give --validation_file");
}

} // namespace
} // namespace kiln
