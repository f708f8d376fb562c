// Reads questions from nested SQuAD JSON or from flat rows, in JSON or JSON Lines.
#pragma once

#include "runtime/data/BadExamples.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

constexpr uint64_t maxQuestionFileBytes = uint64_t(2) << 30;

struct GoldAnswer {
  std::string text;
  /// In code points, as the file gives it: nothing checks that the text is there.
  std::optional<uint64_t> start;
};

struct Question {
  /// A number in the file is spelt out. Without an id, it is the example's index.
  std::string id;
  bool idIsNumber = false;
  std::string question;
  std::shared_ptr<const std::string> context;
  std::vector<GoldAnswer> answers;
};

enum class GoldAnswers { Ignored, PossiblyNone, AtLeastOne };

/// The first `limit` good examples, whose ids differ.
std::vector<Question> readQuestions(const std::filesystem::path &path, GoldAnswers gold,
                                    std::optional<uint64_t> limit, BadExamples &bad);

} // namespace kiln
