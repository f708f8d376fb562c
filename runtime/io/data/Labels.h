// Collects the set of labels from a training file, and maps labels to class ids.
#pragma once

#include "runtime/io/data/LabelledExamples.h"
#include "runtime/io/data/TaggedSentences.h"

#include <map>
#include <span>

namespace kiln {

/// Trims a label, and converts a number to its shortest form. Throws if the label is blank.
std::string normalizeLabel(std::string_view cell);

struct LabelSet {
  enum Problem { SingleLabel, MultiLabel, Regression };
  Problem problem = SingleLabel;
  /// In the order that the dataset's features declare, or else sorted (numerically if all are
  /// numbers). For lists of targets these are the indices, and for a single score this is empty.
  std::vector<std::string> names;
  /// Whether all regression targets are between 0 and 1.
  bool areProbabilities = false;
  /// Whether the names and their order come from the features.
  bool areDeclared = false;
};

/// Lists of labels mean multi-label classification, and fractional numbers mean regression.
/// `source` names the examples in errors.
LabelSet labelsOf(const LabelledTexts &data, std::string_view source);
LabelSet labelsOf(const TaggedSentences &data, std::string_view source);

/// Whether each example's list has one target per output, like [0, 1, 1] or [0.1, 0.9], instead of
/// naming classes.
bool hasTargetVectors(const LabelledTexts &data);

/// Whether the names are placeholders: LABEL_0, LABEL_1 and so on, or 0, 1 and so on.
bool areUnnamedLabels(std::span<const std::string> names);

/// Parses a regression target. Throws if the label is not a number.
double scoreOfLabel(std::string_view label);

class LabelIndex {
public:
  /// `names` are the model's labels in order. `declared` are those of the dataset's features, if
  /// any.
  explicit LabelIndex(std::vector<std::string> names, std::span<const std::string> declared = {});

  /// Looks a class up by name, ignoring case. Declared classes are matched by position if either
  /// side has placeholder names. Without declared classes, a number is an index unless the model's
  /// names are numbers. The error lists the names.
  int32_t classOf(const std::string &label) const;

private:
  std::vector<std::string> names;
  std::map<std::string, int32_t> classes;
};

// These read a whole training file only to collect its labels.

using LabelReader = LabelSet (*)(const DataSource &source, bool skipsBadExamples);

LabelSet readLabelsOfTexts(const DataSource &source, bool skipsBadExamples);
LabelSet readLabelsOfWords(const DataSource &source, bool skipsBadExamples);
LabelSet readLabelsOfImages(const DataSource &source, bool skipsBadExamples);

/// Whether each of `labels` maps to one of the model's `names`.
bool coversLabels(const std::vector<std::string> &names, std::span<const std::string> labels);

} // namespace kiln
