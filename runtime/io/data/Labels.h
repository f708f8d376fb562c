// The classes that a training file holds, and the class that a label of any file stands for.
#pragma once

#include "runtime/io/data/LabelledTexts.h"
#include "runtime/io/data/TaggedSentences.h"

#include <map>
#include <span>

namespace kiln {

/// Trimmed, and a number in its shortest spelling. Throws for a label that is blank.
std::string spellLabel(std::string_view cell);

struct LabelSet {
  enum Problem { SingleLabel, MultiLabel, Regression };
  Problem problem = SingleLabel;
  /// As the data's features declare them, or else sorted, by value if all are numbers. A list of
  /// targets has its indices here, and a lone score has none.
  std::vector<std::string> names;
  /// Whether the scores of regression all lie from 0 to 1.
  bool areProbabilities = false;
  /// Whether the names and their order come from the features.
  bool areDeclared = false;
};

/// Lists make several labels, and numbers that are not all whole make regression. `source` names
/// the examples in errors.
LabelSet labelsOf(const LabelledTexts &data, std::string_view source);
LabelSet labelsOf(const TaggedSentences &data, std::string_view source);

/// Whether each example's list has a target for each output, as [0, 1, 1] and [0.1, 0.9] do, and
/// does not name classes.
bool holdTargets(const LabelledTexts &data);

/// Whether nobody has named these classes: they are LABEL_0, LABEL_1 and so on, or 0, 1 and so on.
bool areUnnamed(std::span<const std::string> names);

/// The target of regression. Throws for a label that is no number.
double scoreOfLabel(std::string_view label);

class LabelIndex {
public:
  /// The model's labels, in order, and any that the data's features declare.
  explicit LabelIndex(std::vector<std::string> names, std::span<const std::string> declared = {});

  /// The class with this name, in any case. A declared class is found by its position if either
  /// side is unnamed. Without any, a number is an index, unless the model's names are numbers. The
  /// error lists the names.
  int32_t classOf(const std::string &label) const;

private:
  std::vector<std::string> names;
  std::map<std::string, int32_t> classes;
};

} // namespace kiln
