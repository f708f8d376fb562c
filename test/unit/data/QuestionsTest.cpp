// The layouts of a question file, and where its errors point.
#include "runtime/io/data/Questions.h"
#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"

#include <gmock/gmock.h>
#include <unistd.h>

using namespace kiln;
using testing::HasSubstr;

namespace {

class QuestionFile : public testing::Test {
protected:
  void TearDown() override { std::filesystem::remove(path); }

  std::vector<Question> read(std::string_view text, BadExamples &bad,
                             std::optional<uint64_t> limit = std::nullopt) {
    writeFile(path, text);
    return readQuestions({.file = path, .limit = limit}, GoldAnswers::AtLeastOne, bad, offsets);
  }

  std::string errorOf(std::string_view text) {
    try {
      read(text, strict);
    } catch (const Error &error) {
      return error.what();
    }
    return "no error";
  }

  static std::string row(int id) {
    return fmt::format(R"({{"id": {}, "question": "Q", "context": "a b", )"
                       R"("answers": {{"text": ["b"], "answer_start": [2]}}}})",
                       id);
  }

  std::filesystem::path path = fmt::format("{}questions{}.json", testing::TempDir(), ::getpid());
  BadExamples strict{false};
  AnswerOffsets offsets = AnswerOffsets::Ignored;
};

TEST_F(QuestionFile, EveryLayoutGivesTheSameExample) {
  std::string nested = R"({"data": [{"paragraphs": [{"context": "a b", "qas": [
      {"id": "7", "question": "Q", "answers": [{"text": "b", "answer_start": 2}]}]}]}]})";
  std::string flattened = R"({"id": 7, "question": "Q", "context": "a b",
      "answers.text": ["b"], "answers.answer_start": [2]})";
  for (const std::string &text :
       {nested, flattened, row(7), row(7) + "\r\n\r\n" + row(8), "[\n" + row(7) + "\n]",
        "\xEF\xBB\xBF{\"data\": [" + row(7) + "]}"}) {
    Question first = read(text, strict).at(0);
    EXPECT_EQ(first.id + first.question + *first.context, "7Qa b") << text;
    EXPECT_THAT(first.answers, testing::ElementsAre(testing::FieldsAre("b", 2))) << text;
  }
}

TEST_F(QuestionFile, ErrorsNameThePlace) {
  EXPECT_THAT(errorOf(row(1) + "\n\n{oops\n"), HasSubstr(".json:3: not valid JSON"));
  EXPECT_THAT(errorOf("{oops\n" + row(1)), HasSubstr(".json:1: not valid JSON"));
  EXPECT_THAT(errorOf(row(1) + "\n" + row(1)), HasSubstr(".json:2 (id '1'): an earlier example"));
  EXPECT_THAT(errorOf(R"({"data": [{"paragraphs": [{"context": "", "qas": [{"id": "x"}]}]}]})"),
              HasSubstr("data[0].paragraphs[0].qas[0] (id 'x'): the field 'question' is missing"));
  EXPECT_THAT(errorOf(R"([{"question": "", "context": "", "answers": []}])"),
              HasSubstr("squad_v2"));
  EXPECT_THAT(errorOf(" \n"), HasSubstr("holds no row of data"));
}

TEST_F(QuestionFile, ChecksOffsetsInCodePointsForTraining) {
  auto answer = [](std::string_view text, std::string_view start) {
    return fmt::format(R"({{"id": "x", "question": "Q", "context": "é b", )"
                       R"("answers": [{{"text": "{}", "answer_start": {}}}]}})",
                       text, start);
  };
  EXPECT_EQ(errorOf(answer("b", "3")), "no error");
  offsets = AnswerOffsets::Checked;
  EXPECT_EQ(errorOf(answer("b", "2")), "no error");
  for (const char *start : {"0", "3", "18446744073709551615"})
    EXPECT_THAT(errorOf(answer("b", start)), HasSubstr(R"((id 'x'): the answer "b" is not at)"));
  EXPECT_THAT(errorOf(answer("b", "-1")), HasSubstr("needs an answer_start"));
  EXPECT_THAT(errorOf(answer("", "0")), HasSubstr("text is empty"));
}

TEST_F(QuestionFile, SkipsAndCountsBadExamplesUpToTheLimit) {
  BadExamples lenient(true);
  auto questions = read(row(1) + "\n5\n{}\n" + row(2) + "\nnever read\n" + row(3), lenient, 2);
  ASSERT_EQ(questions.size(), 2U);
  EXPECT_EQ(questions[1].id, "2");
  EXPECT_EQ(lenient.count(), 2U);
}

} // namespace
