// Grouping and masking of text, and the position of an answer in its windows.
#include "runtime/tasks/lm/Blocks.h"
#include "runtime/tasks/qa/Windows.h"

#include <gmock/gmock.h>

#include <cmath>

namespace kiln {
namespace {

using testing::ElementsAre;

enum : int32_t { Unknown, Cls, Sep, Mask, A, B };

Tokenizer tokenizerOfAAndB() {
  const TokenizerFile files[] = {
      {"vocab.txt", "[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n"},
      {"tokenizer_config.json", R"({"tokenizer_class": "BertTokenizer"})"}};
  return {files, "test"};
}

TEST(Blocks, JoinTextsInTheirTemplates) {
  Blocks blocks = Blocks::concatenate({{"a b a", "", "b"}}, tokenizerOfAAndB(), 4, 100);
  ASSERT_EQ(blocks.size(), 2U);
  EXPECT_THAT(blocks.sequence(0).ids, ElementsAre(Cls, A, B, A));
  EXPECT_THAT(blocks.sequence(1).ids, ElementsAre(Sep, Cls, Sep, Cls));
}

TEST(Blocks, DropWhatIsLeftOfEveryThousandTexts) {
  std::vector<std::string> texts(2001, "a");
  EXPECT_EQ(Blocks::concatenate(texts, tokenizerOfAAndB(), 7, 10000).size(), 2 * (3000U / 7));
  EXPECT_EQ(Blocks::concatenate(texts, tokenizerOfAAndB(), 7, 5).size(), 5U);
}

TEST(Blocks, TruncateSingleLines) {
  Blocks blocks = Blocks::lineByLine({{"a b a", " ", "b"}}, tokenizerOfAAndB(), 4, 100);
  ASSERT_EQ(blocks.size(), 2U);
  EXPECT_THAT(blocks.sequence(0).ids, ElementsAre(Cls, A, B, Sep));
  EXPECT_THAT(LabelledBlocks(blocks, std::nullopt).example(1, 0, 0).labels,
              ElementsAre(B, Sep, ignoredLabel));
}

TEST(Blocks, MaskEightyTenTenAndSpareSpecialTokens) {
  Tokenizer tokenizer = tokenizerOfAAndB();
  std::vector<std::string> texts(1000, "a a a a a a a a a a");
  LabelledBlocks set(Blocks::concatenate(texts, tokenizer, 120, 100),
                     Masking{0.15, tokenizer.maskId().value_or(0), 1 << 30});
  int chosen = 0, masked = 0, kept = 0;
  for (size_t i = 0; i < 1000; ++i) {
    Example example = set.example(i % 100, i / 100, 7);
    for (size_t token = 0; token < 120; ++token) {
      int32_t id = example.sequence.ids[token], label = example.labels[token];
      if (label == ignoredLabel) {
        ASSERT_EQ(id, token % 12 == 0 ? Cls : token % 12 == 11 ? Sep : A);
        continue;
      }
      ASSERT_EQ(label, A);
      ++chosen;
      masked += id == Mask;
      kept += id == A;
    }
  }
  // Four standard deviations of 100,000 samples.
  for (auto [count, rate] : {std::pair{chosen, 0.15}, {masked, 0.12}, {kept, 0.015}})
    EXPECT_NEAR(count, 1e5 * rate, 4 * std::sqrt(1e5 * rate * (1 - rate)));

  EXPECT_EQ(set.example(3, 1, 7).labels, set.example(3, 1, 7).labels);
  for (const Example &other : {set.example(4, 1, 7), set.example(3, 2, 7), set.example(3, 1, 8)})
    EXPECT_NE(other.labels, set.example(3, 1, 7).labels);
}

TEST(AnswerWindows, LabelOnlyWindowsThatHoldTheWholeAnswer) {
  Tokenizer tokenizer = tokenizerOfAAndB();
  // Three tokens come before the context, whose windows are its tokens 0-2, 2-4 and 4-5.
  AnswerWindows set;
  Windows windows(tokenizer, "a", tokenizeContext(tokenizer, "a", "a a a b b a", 7, 1), 7, 1);
  set.add(windows, {{"a b b", 4}});
  set.add(windows, {{"a", 10}});
  set.add(windows, {});
  std::vector<int32_t> labels;
  for (size_t i = 0; i < set.size(); ++i)
    for (int32_t label : set.example(i, 0, 0).labels)
      labels.push_back(label);
  EXPECT_THAT(labels, ElementsAre(0, 0, 3, 5, 0, 0, 0, 0, 0, 0, 4, 4, 0, 0, 0, 0, 0, 0));
  EXPECT_THAT(set.example(1, 0, 0).sequence.ids, ElementsAre(Cls, A, Sep, A, B, B, Sep));
}

} // namespace
} // namespace kiln
