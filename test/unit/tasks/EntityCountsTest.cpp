// Entities are counted as the CoNLL script counts them.
#include "runtime/tasks/tagging/TaggedSet.h"

#include <gmock/gmock.h>

namespace kiln {
namespace {

using Tags = std::vector<std::string_view>;

/// Returns the predicted, actual and true positive counts.
std::vector<double> countsOf(const Tags &predicted, const Tags &actual) {
  ConfusionCounts counts;
  countEntities(predicted, actual, counts);
  return {counts.predicted, counts.actual, counts.both};
}

TEST(EntityCounts, NeedTheTypeAndBothEnds) {
  Tags actual = {"B-PER", "I-PER", "O", "B-LOC", "B-LOC", "B-ORG"};
  EXPECT_THAT(countsOf(actual, actual), testing::ElementsAre(4, 4, 4));
  EXPECT_THAT(countsOf({"B-PER", "O", "O", "B-LOC", "I-LOC", "B-PER"}, actual),
              testing::ElementsAre(3, 4, 0));
}

TEST(EntityCounts, AreTheSameInEveryScheme) {
  Tags iob2 = {"B-PER", "I-PER", "B-PER", "B-LOC", "O", "B-LOC"};
  EXPECT_THAT(countsOf({"I-PER", "I-PER", "B-PER", "I-LOC", "O", "I-LOC"}, iob2),
              testing::ElementsAre(4, 4, 4));
  EXPECT_THAT(countsOf({"B-PER", "E-PER", "S-PER", "S-LOC", "O", "S-LOC"}, iob2),
              testing::ElementsAre(4, 4, 4));
}

TEST(EntityCounts, TakeARunOfPlainTagsForOne) {
  EXPECT_THAT(countsOf({"SYM", "SYM", "O", "INTJ"}, {"SYM", "SYM", "INTJ", "INTJ"}),
              testing::ElementsAre(2, 2, 1));
}

} // namespace
} // namespace kiln
