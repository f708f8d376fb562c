// The classes that a training file holds, and the class that a label of any file stands for.
#pragma once

#include "runtime/data/LabelledTexts.h"
#include "runtime/data/TaggedSentences.h"

#include <map>
#include <span>

namespace kiln {

/// Trimmed, and a number in its shortest spelling. Throws for a label that is blank.
std::string spellLabel(std::string_view cell);

struct LabelSet {
  enum Problem { SingleLabel, MultiLabel, Regression };
  Problem problem = SingleLabel;
  /// Sorted, by value if all are numbers. None for regression.
  std::vector<std::string> names;
};

/// Lists make several labels, and numbers that are not all whole make regression. `source` names
/// the examples in errors.
LabelSet labelsOf(std::span<const LabelledText> examples, std::string_view source);
LabelSet labelsOf(std::span<const TaggedSentence> sentences, std::string_view source);

/// The target of regression. Throws for a label that is no number.
double scoreOfLabel(std::string_view label);

class LabelIndex {
public:
  /// The model's labels, in order.
  explicit LabelIndex(std::vector<std::string> names);

  /// The class with this name, in any case; or else, unless the names are numbers, with this index.
  /// The error lists the names.
  int32_t classOf(const std::string &label) const;

private:
  std::vector<std::string> names;
  std::map<std::string, int32_t> classes;
};

} // namespace kiln
