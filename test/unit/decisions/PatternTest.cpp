// What patterns cover, what they refuse and what they suggest.
#include "compiler/decisions/Pattern.h"

#include "runtime/base/Error.h"

#include <gtest/gtest.h>

namespace kiln {
namespace {

constexpr std::string_view queryPath = "bert.encoder.layer.11.attention.self.query";

TEST(Pattern, CoversTheModuleAndAllBeneathIt) {
  for (const char *text :
       {"bert", "**", "*", "**.query", "bert.**.self", "bert.encoder.**.layer", "**.layer.*",
        "**.query.**", "**.{0..11}", "**.{3,10..12}.attention", "**.{key, query}", "**.{q,k}uery",
        "**.{self.query,output.dense}", "**.1{0..1}", "bert.*.*.*.*.*.*"})
    EXPECT_TRUE(Pattern(text).covers(queryPath)) << text;
}

TEST(Pattern, MatchesWholePartsFromTheStart) {
  for (const char *text : {"ber", "encoder", "bert.layer", "bert.*.attention", "**.layer.1",
                           "**.{0..10}", "**.{12..99}", "**.uery", "**.query.*", "**.{key,value}"})
    EXPECT_FALSE(Pattern(text).covers(queryPath)) << text;
}

TEST(Pattern, OnlyAnyPartsCoversTheRoot) {
  EXPECT_TRUE(Pattern("**").covers(""));
  EXPECT_FALSE(Pattern("*").covers(""));
}

TEST(Pattern, RefusesBadSyntax) {
  for (const char *text : {"", "a..b", "a.", "q*", "***", "{a", "a}", "{a,{b}}", "{}", "{a,}",
                           "{5..1}", "{a..b}", "{0..99999999999999999999}", "a\nb"})
    EXPECT_THROW(Pattern{text}, Error) << text;
  EXPECT_THROW(Pattern{std::string(maxPatternLength + 1, 'a')}, Error);
}

// A matcher that backtracks or expands braces would never finish these.
TEST(Pattern, DoesNotBlowUp) {
  std::string path = "a", stars, braces;
  for (int i = 0; i < 60; ++i) {
    path += ".a";
    stars += "**.a.";
    braces += "{a,a}.";
  }
  EXPECT_FALSE(Pattern(stars + "b").covers(path + '.' + path));
  EXPECT_FALSE(Pattern(braces + "b").covers(path));
  EXPECT_TRUE(Pattern("{0..9999999999999999}").covers("12"));
}

TEST(Pattern, SuggestsAPatternThatKeepsTheWildcards) {
  std::vector<std::string> paths{std::string(queryPath), "qa_outputs"};
  EXPECT_EQ(Pattern("bert.encoder.layers.*.attention").nearestCovering(paths),
            "bert.encoder.layer.*.attention");
  EXPECT_EQ(Pattern("**.querry").nearestCovering(paths), "**.query");
  EXPECT_EQ(Pattern("encoder.layer.11").nearestCovering(paths), "**.encoder.layer.11");
  EXPECT_EQ(Pattern("qa_output").nearestCovering(paths), "qa_outputs");
}

} // namespace
} // namespace kiln
