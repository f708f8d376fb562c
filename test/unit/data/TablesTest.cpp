// Tables as people save them, their columns and labels, CoNLL, and the kinds of --input.
#include "ExpectError.h"
#include "ScratchDirectory.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/io/data/Labels.h"

namespace kiln {
namespace {

using testing::ElementsAre;
using Strings = std::vector<std::string>;

LabelledTexts examplesOf(const std::string &name, std::string_view contents,
                         const DataOptions &names = {}) {
  ScratchDirectory directory;
  BadExamples bad(false);
  return readLabelledTexts({directory.write(name, contents), names}, true, bad);
}

/// "text|pair=label" for each example.
Strings tableOf(const std::string &name, std::string_view contents, const DataOptions &names = {}) {
  Strings rows;
  for (const LabelledText &example : examplesOf(name, contents, names).examples)
    rows.push_back(example.text + (example.pair ? "|" + *example.pair : "") + "=" +
                   example.labels.at(0));
  return rows;
}

Strings sentencesOf(const std::string &name, std::string_view contents) {
  ScratchDirectory directory;
  BadExamples bad(false);
  Strings sentences;
  for (const auto &sentence :
       readTaggedSentences({directory.write(name, contents)}, true, bad).examples) {
    sentences.emplace_back();
    for (size_t i = 0; i < sentence.words.size(); ++i)
      sentences.back() += sentence.words[i] + "/" + sentence.tags[i] + " ";
  }
  return sentences;
}

Strings inputOf(const std::filesystem::path &path, InputKind kind) {
  Strings rows;
  auto source = InputRows::open(path, kind, {});
  while (std::optional<InputRow> row = source->next(true))
    rows.push_back(row->error.empty() ? row->fields.dump() : "bad");
  return rows;
}

TEST(Tables, EveryWayOfSavingGivesTheSameRows) {
  for (auto [name, contents] : std::initializer_list<std::pair<const char *, std::string_view>>{
           {"a.csv", "text,label\n\"a, b\",1\nc; d,0\n"},
           {"a.csv", "\xEF\xBB\xBFText,LABEL\r\n\"a, b\",1\r\n\r\n,\r\nc; d,0"},
           {"a.csv", "sep=;\ntext;label\na, b;1,0\n\"c; d\";0\n"},
           {"a.csv", "Reviews, March\n\nsentence,label,,\n\"a, b\",1,,\nc; d,0,,\n"},
           {"a.csv", "My reviews,\nreview,label\n\"a, b\",1\nreview,label\nc; d,0\n"},
           {"a.csv", "label, text\n1, \"a, b\"\n0, c; d\n"},
           {"a.csv", ",review,label\n0,\"a, b\",1.0\n1,c; d,0.0\n"},
           {"a.csv", "text\tlabel\na, b\t1\nc; d\t0\n"},
           {"a.txt", "text|label\na, b|1\nc; d|0\n"},
           {"a.tsv", "a, b\t1\nc; d\t0\n"},
           {"a.jsonl", R"({"text": "a, b", "label": 1})"
                       "\n\n"
                       R"({"Text": "c; d", "label": "0"})"},
           {"a.json", R"([{"text": "a, b", "label": 1}, {"text": "c; d", "label": 0}])"}})
    EXPECT_THAT(tableOf(name, contents), ElementsAre("a, b=1", "c; d=0")) << contents;
}

TEST(Tables, QuotesProtectCellsUnlessTheyAreStray) {
  EXPECT_THAT(tableOf("a.csv", "text,label\n\"a\n\"\"b\"\"\",1\n5\" disk,0\n"),
              ElementsAre("a\n\"b\"=1", "5\" disk=0"));
  EXPECT_THAT(tableOf("a.tsv", "text\tlabel\n\"open\t1\nshut\"\t0\n\"both\"\t1\n"),
              ElementsAre("\"open=1", "shut\"=0", "\"both\"=1"));
  EXPECT_THAT(tableOf("a.tsv", "text\tlabel\n\"a \"\"b\"\"\"\t1\n"), ElementsAre("a \"b\"=1"));
  EXPECT_THAT(tableOf("a.tsv", "text\tlabel\n\"a\tb\nc\"\t1\n"), ElementsAre("a\tb\nc=1"));
}

TEST(Tables, ColumnsAreFoundOrListed) {
  EXPECT_THAT(tableOf("a.csv", "Sentence 1,Sentence 2,label\na,b,4.75\n"), ElementsAre("a|b=4.75"));
  EXPECT_THAT(tableOf("a.csv", "a;b;4,75\nc;d;5\n"), ElementsAre("a|b=4.75", "c|d=5"));
  EXPECT_THAT(tableOf("a.csv", "p,h,gold\na,b,yes\n", {{"h", "p"}, "gold"}),
              ElementsAre("b|a=yes"));
  EXPECT_BAD_INPUT(tableOf("a.csv", "p,h,label\na,b,yes\n"), "its columns are 'p', 'h', 'label'");
  EXPECT_BAD_INPUT(tableOf("a.csv", "text,gold\na,yes\n"), "--label_column_name");
  EXPECT_BAD_INPUT(tableOf("a.csv", "text,text,label\na,b,c\n"), "several columns named 'text'");
}

TEST(Tables, ErrorsNameTheLineAndTheCause) {
  EXPECT_BAD_INPUT(tableOf("a.csv", "text,label\na,1\nb, c,0\n"), "a.csv:3: the row has 3 cells");
  EXPECT_BAD_INPUT(tableOf("a.csv", "text,label\n\"a,1\nb,0\n"), "a.csv:2: a cell opens a quote");
  EXPECT_BAD_INPUT(tableOf("a.csv", "text,label\ncaf\xE9,1\n"), "save the file as UTF-8");
  EXPECT_BAD_INPUT(tableOf("a.csv", "text,label\na,1\nb,\n"), "a.csv:3: the label is empty");
  EXPECT_BAD_INPUT(tableOf("a.csv", "text,label\n"), "holds no row of data");
  EXPECT_BAD_INPUT(tableOf("a.parquet", "PAR1...."), "as Parquet or Arrow");
}

TEST(Labels, TheValuesDecideTheProblem) {
  auto labels = [](std::string_view rows) {
    return labelsOf(examplesOf("a.tsv", "text\tlabel\n" + std::string(rows)), "a");
  };
  EXPECT_THAT(labels("a\t10\nb\t2\nc\t2.0\n").names, ElementsAre("2", "10"));
  EXPECT_EQ(labels("a\t0.5\nb\t2\n").problem, LabelSet::Regression);
  LabelSet several = labels("a\t['x', 'y z']\nb\t[]\n");
  EXPECT_EQ(several.problem, LabelSet::MultiLabel);
  EXPECT_THAT(several.names, ElementsAre("x", "y z"));
  EXPECT_BAD_INPUT(labels("a\tx\n"), "only the label 'x'");
}

TEST(Labels, AreFoundByNameOrIndex) {
  LabelIndex named({"NEGATIVE", "POSITIVE"}), stars({"1", "2", "3"});
  EXPECT_EQ(named.classOf("Positive"), 1);
  EXPECT_EQ(named.classOf("1"), 1);
  EXPECT_EQ(stars.classOf("1"), 0);
  EXPECT_BAD_INPUT(stars.classOf("0"), "which are '1', '2', '3'");
}

TEST(TaggedSentences, EveryLayoutGivesTheSameSentences) {
  for (auto [name, contents] : std::initializer_list<std::pair<const char *, std::string_view>>{
           {"a.conll", "Ada\tB-PER\nran\tO\n\t\n#\tO\n"},
           {"a.tsv", "# id = 1\r\nAda\tB-PER\r\nran\tO\r\n\r\n\r\n#\tO"},
           {"a.txt", "-DOCSTART- -X- -X- O\n\nAda N B B-PER\nran V B O\n\n# S O O\n"},
           {"a.csv", "tokens,ner_tags\n\"['Ada', 'ran']\",B-PER O\n['#'],['O']\n"},
           {"a.json", R"([{"tokens": ["Ada", "ran"], "tags": ["B-PER", "O"]},
                          {"tokens": ["#"], "tags": ["O"]}])"}})
    EXPECT_THAT(sentencesOf(name, contents), ElementsAre("Ada/B-PER ran/O ", "#/O ")) << contents;
  EXPECT_BAD_INPUT(sentencesOf("a.conll", "a\tO\nb\n"), "a.conll:2: the line has 1 field");
  EXPECT_BAD_INPUT(sentencesOf("a.json", R"({"tokens": ["a"], "tags": []})"), "1 words, but 0");
}

TEST(InputRows, TakesTablesPlainTextAndDirectories) {
  ScratchDirectory directory;
  EXPECT_THAT(inputOf(directory.write("a.csv", "id,sentence\n7,a\n8,b,c\n"), InputKind::Texts),
              ElementsAre(R"({"id":"7","text":"a"})", "bad"));
  EXPECT_THAT(inputOf(directory.write("one.csv", "text\na, b\n"), InputKind::Texts),
              ElementsAre(R"({"text":"a, b"})"));
  EXPECT_THAT(inputOf(directory.write("a.txt", "a\n\n{b\n\xFF"), InputKind::Texts),
              ElementsAre(R"({"text":"a"})", R"({"text":"{b"})", "bad"));
  std::string image = directory.write("cats/1.JPG", "");
  directory.write(".hidden/2.png", "");
  EXPECT_THAT(inputOf(directory.path, InputKind::Images),
              ElementsAre(R"({"id":"cats/1.JPG","image":")" + image + "\"}"));
  EXPECT_THAT(inputOf(directory.write("list.csv", "file_name\ncats/1.JPG\n"), InputKind::Images),
              ElementsAre(R"({"image":")" + image + "\"}"));
  EXPECT_BAD_INPUT(inputOf(directory.path, InputKind::Audio), "holds no WAV");
}

TEST(Tables, TakeATextColumnThatIsAllEmptyOnlyByName) {
  std::string_view empty = "text,remark,label\n,good,1\n,bad,0\n";
  EXPECT_BAD_INPUT(tableOf("a.csv", empty), "column 'text' is empty");
  EXPECT_THAT(tableOf("a.csv", empty, {.textColumns = {"text"}}), ElementsAre("=1", "=0"));
  EXPECT_THAT(tableOf("a.csv", "text,remark,label\n,good,1\nbad,,0\n"), ElementsAre("=1", "bad=0"));
}

} // namespace
} // namespace kiln
