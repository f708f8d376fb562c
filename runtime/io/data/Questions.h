// Reads questions from nested SQuAD JSON or from a table of flat rows.
#pragma once

#include "runtime/io/data/DataSource.h"

#include <memory>

namespace kiln {

struct GoldAnswer {
  std::string text;
  /// In code points.
  std::optional<uint64_t> start;
};

struct Question {
  /// A numeric id is converted to a string. Without an id, this is the example's index.
  std::string id;
  bool idIsNumber = false;
  std::string question;
  std::shared_ptr<const std::string> context;
  std::vector<GoldAnswer> answers;
};

enum class GoldAnswers { Ignored, PossiblyNone, AtLeastOne };

/// Training needs each answer's text at its offset. Evaluation compares only the text.
enum class AnswerOffsets { Ignored, Checked };

/// Returns the source's valid examples, which have distinct ids.
std::vector<Question> readQuestions(const DataSource &source, GoldAnswers gold, BadExamples &bad,
                                    AnswerOffsets offsets = AnswerOffsets::Ignored);

} // namespace kiln
