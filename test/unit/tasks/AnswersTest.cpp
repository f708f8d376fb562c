// Edge cases of windows, span choice and metrics. test/e2e checks them against a reference on real
// logits.
#include "runtime/base/Error.h"
#include "runtime/tasks/qa/SpanChoice.h"
#include "runtime/tasks/qa/SquadMetrics.h"

#include <gmock/gmock.h>

#include <cmath>
#include <map>

using namespace kiln;
using testing::ElementsAre;

namespace {

struct CutWindows {
  std::vector<Window> list;
  size_t droppedQuestionTokens;
};

CutWindows windowsOf(size_t questionTokens, size_t contextTokens, uint32_t length,
                     uint32_t stride) {
  const TokenizerFile files[] = {
      {"vocab.txt", "[UNK]\n[CLS]\n[SEP]\n.\n"},
      {"tokenizer_config.json", R"({"tokenizer_class": "BertTokenizer"})"}};
  Tokenizer tokenizer(files, "test");
  std::string question(questionTokens, '.'), context(contextTokens, '.');
  Windows windows(tokenizer, question,
                  tokenizeContext(tokenizer, question, context, length, stride), length, stride);
  CutWindows cut{.droppedQuestionTokens = windows.droppedQuestionTokens()};
  for (size_t index = 0; index < windows.size(); ++index)
    cut.list.push_back(windows[index]);
  return cut;
}

TEST(Windows, TruncateAQuestionOnlyWhenTheContextCannotAdvance) {
  EXPECT_EQ(windowsOf(252, 500, 384, 128).droppedQuestionTokens, 0U);
  EXPECT_EQ(windowsOf(371, 10, 384, 128).droppedQuestionTokens, 0U);
  EXPECT_EQ(windowsOf(400, 10, 384, 128).droppedQuestionTokens, 29U);
  EXPECT_EQ(windowsOf(400, 500, 384, 128).droppedQuestionTokens, 210U);
}

TEST(Windows, CoverTheContextAtEverySize) {
  for (size_t question = 0; question < 14; ++question)
    for (size_t context = 0; context < 20; ++context)
      for (uint32_t stride : {0, 3, 128}) {
        uint32_t covered = 0;
        for (const Window &window : windowsOf(question, context, 12, stride).list) {
          const Encoding &encoding = window.encoding;
          uint32_t first = encoding.tokens[window.contextStart].begin;
          EXPECT_LE(encoding.tokens.size(), 12U);
          EXPECT_LE(first, covered);
          covered = first + window.contextTokens;
        }
        EXPECT_EQ(covered, context);
      }
}

TEST(Windows, RefuseAContextPastTheLimit) {
  EXPECT_EQ(windowsOf(1, maxWindows, 5, 0).list.size(), maxWindows);
  EXPECT_THROW(windowsOf(1, maxWindows + 1, 5, 0), Error);
}

/// The window is [CLS] [SEP] . . [SEP].
SpanChoice chooseIn(const std::vector<float> &logits, const AnswerOptions &options) {
  return chooseSpans(windowsOf(0, 2, 16, 0).list, {&logits, 1}, options);
}

TEST(SpanChoice, GivesAnEmptyAnswerWhenNoPairIsASpan) {
  SpanChoice choice = chooseIn({0, 0, 0, 0, 0, 9, 9, 0, 0, 0}, {.nBestSize = 1});
  ASSERT_EQ(choice.ranked.size(), 1U);
  EXPECT_TRUE(choice.ranked[0].isEmpty());
  EXPECT_EQ(choice.ranked[0].probability, 0);
}

TEST(SpanChoice, AnswersNothingOnlyAboveTheThreshold) {
  auto answers = [](double threshold) {
    SpanChoice choice =
        chooseIn({3, 3, 0, 0, 2, 2, 0, 0, 0, 0},
                 {.nullScoreDiffThreshold = threshold, .version2WithNegative = true});
    EXPECT_EQ(choice.nullOdds, 2);
    return !choice.ranked[choice.chosen].isEmpty();
  };
  EXPECT_FALSE(answers(1.5));
  EXPECT_TRUE(answers(2));
}

TEST(SpanChoice, RefusesLogitsThatAreNotNumbers) {
  EXPECT_THROW(chooseIn({0, 0, 0, 0, NAN, 0, 0, 0, 0, 0}, {}), Error);
}

TEST(SquadMetrics, NormalizeAsPythonDoes) {
  EXPECT_THAT(normalizeAnswer(" The U.S.A.,\u00A0an ÉTÉ–a theatre ΟΔΟΣ"),
              ElementsAre(U"usa", U"été–", U"theatre", U"οδος"));
}

TEST(SquadMetrics, VersionsDifferOnAnswersWithoutWords) {
  const GoldAnswer article[] = {{"the"}};
  const PredictedAnswer silent[] = {{"", article}};
  auto byName = [](const std::vector<Metric> &metrics) {
    std::map<std::string, double> values;
    for (const Metric &metric : metrics)
      values[metric.name] = metric.value;
    return values;
  };
  EXPECT_EQ(byName(squadMetrics(silent)).at("exact_match"), 100);
  EXPECT_EQ(byName(squadMetrics(silent)).at("f1"), 0);
  EXPECT_EQ(byName(squadV2Metrics(silent)).at("HasAns_f1"), 100);
  EXPECT_FALSE(byName(squadV2Metrics(silent)).contains("NoAns_f1"));
}

} // namespace
