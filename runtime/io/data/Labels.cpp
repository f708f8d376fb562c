// Normalizes, collects and looks up labels.
#include "runtime/io/data/Labels.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/Columns.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

namespace kiln {

std::string normalizeLabel(std::string_view cell) {
  std::string_view label = trimmed(cell);
  if (label.empty())
    throw badInput("the label is empty");
  // A code such as "007" or "1e5" is kept as it is.
  std::optional<double> number = parseNumber(label);
  if (number &&
      (label.find_first_of(".,+") != std::string_view::npos || label.starts_with("\u2212")))
    return fmt::format("{}", *number);
  return std::string(label);
}

static bool isNumeral(const std::string &label) { return parseNumber(label).has_value(); }

static bool isFraction(const std::string &label) {
  std::optional<double> number = parseNumber(label);
  return number && *number != std::trunc(*number);
}

static std::string inLowerCase(std::string text) {
  for (char &letter : text)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

static LabelSet sortedClasses(const std::set<std::string> &labels, LabelSet::Problem problem,
                              std::string_view source) {
  LabelSet set{problem, {labels.begin(), labels.end()}};
  if (labels.size() < 2)
    throw badInput("{} has {}; a classifier needs at least two", source,
                   labels.empty() ? "no label" : fmt::format("only the label '{}'", set.names[0]));
  if (std::ranges::all_of(labels, isNumeral))
    std::ranges::sort(set.names, {},
                      [](const std::string &name) { return std::pair(scoreOfLabel(name), name); });
  std::map<std::string, std::string> byLowerCase;
  for (const std::string &label : labels)
    if (auto [other, isNew] = byLowerCase.emplace(inLowerCase(label), label); !isNew)
      warn(fmt::format("{} has the labels '{}' and '{}', which become two classes", source,
                       other->second, label));
  return set;
}

static bool isProbability(const std::string &label) {
  std::optional<double> number = parseNumber(label);
  return number >= 0 && number <= 1;
}

bool hasTargetVectors(const LabelledTexts &data) {
  size_t count = data.examples.front().labels.size();
  bool hasFraction = false, allInUnitInterval = true;
  for (const LabelledText &example : data.examples) {
    if (!example.hasLabelList || example.labels.size() != count ||
        !std::ranges::all_of(example.labels, isNumeral))
      return false;
    hasFraction |= std::ranges::any_of(example.labels, isFraction);
    allInUnitInterval &= std::ranges::all_of(example.labels, isProbability);
  }
  // A list with a single integer is a class id.
  return data.classNames.empty() && (hasFraction || (allInUnitInterval && count > 1));
}

static LabelSet declaredClasses(std::span<const std::string> declared, LabelSet::Problem problem,
                                std::string_view source) {
  if (std::set(declared.begin(), declared.end()).size() < std::max<size_t>(declared.size(), 2))
    throw badInput("the features of {} name the classes {}; a classifier needs at least two, each "
                   "with a name of its own",
                   source, quoteNames(declared));
  return {.problem = problem, .names = {declared.begin(), declared.end()}, .areDeclared = true};
}

LabelSet labelsOf(const LabelledTexts &data, std::string_view source) {
  bool hasLists = std::ranges::any_of(data.examples, &LabelledText::hasLabelList);
  LabelSet::Problem problem = hasLists ? LabelSet::MultiLabel : LabelSet::SingleLabel;
  if (!data.classNames.empty())
    return declaredClasses(data.classNames, problem, source);
  std::set<std::string> labels;
  for (const LabelledText &example : data.examples)
    labels.insert(example.labels.begin(), example.labels.end());
  bool areProbabilities = std::ranges::all_of(labels, isProbability);
  if (hasTargetVectors(data)) {
    LabelSet set{areProbabilities ? LabelSet::MultiLabel : LabelSet::Regression};
    while (set.names.size() < data.examples.front().labels.size())
      set.names.push_back(std::to_string(set.names.size()));
    return set;
  }
  // A stray word among scores is a bad example. It must not turn every score into a class.
  bool areScores = std::ranges::any_of(labels, isFraction) &&
                   2 * std::ranges::count_if(labels, isNumeral) > std::ssize(labels);
  if (areScores && hasLists)
    throw badInput("the labels of {} are lists of scores, but not all of one length; give each "
                   "example a score for each output",
                   source);
  if (areScores)
    return {LabelSet::Regression, {}, areProbabilities};
  return sortedClasses(labels, problem, source);
}

LabelSet labelsOf(const TaggedSentences &data, std::string_view source) {
  if (!data.classNames.empty())
    return declaredClasses(data.classNames, LabelSet::SingleLabel, source);
  std::set<std::string> tags;
  for (const TaggedSentence &sentence : data.examples)
    tags.insert(sentence.tags.begin(), sentence.tags.end());
  return sortedClasses(tags, LabelSet::SingleLabel, source);
}

bool areUnnamedLabels(std::span<const std::string> names) {
  for (size_t index = 0; index < names.size(); ++index)
    if (std::string number = std::to_string(index);
        names[index] != number && names[index] != "LABEL_" + number)
      return false;
  return true;
}

double scoreOfLabel(std::string_view label) {
  if (std::optional<double> score = parseNumber(label))
    return *score;
  throw badInput("the label '{:.80}' is not a number, which regression needs", label);
}

LabelIndex::LabelIndex(std::vector<std::string> list, std::span<const std::string> declared)
    : names(std::move(list)) {
  if (!declared.empty() && (areUnnamedLabels(names) || areUnnamedLabels(declared)) &&
      !(std::ranges::all_of(names, isNumeral) && std::ranges::all_of(declared, isNumeral))) {
    for (size_t index = 0; index < std::min(names.size(), declared.size()); ++index)
      classes.emplace(normalizeLabel(declared[index]), index);
    return;
  }
  for (int32_t index = 0; index < std::ssize(names); ++index)
    classes.emplace(names[index], index);
  for (int32_t index = 0; index < std::ssize(names); ++index)
    classes.emplace(inLowerCase(names[index]), index);
  bool takesIndices = declared.empty() && !std::ranges::all_of(names, isNumeral);
  for (int32_t index = 0; index < std::ssize(names); ++index)
    if (takesIndices || !isBlank(names[index]))
      classes.emplace(takesIndices ? std::to_string(index) : normalizeLabel(names[index]), index);
}

int32_t LabelIndex::classOf(const std::string &label) const {
  for (const std::string &candidate : {label, inLowerCase(label)})
    if (auto found = classes.find(candidate); found != classes.end())
      return found->second;
  throw badInput("the label '{:.80}' is not one of the model's {}, which are {}", label,
                 names.size(), quoteNames(names));
}

LabelSet readLabelsOfTexts(const DataSource &source, bool skipsBadExamples) {
  BadExamples bad(skipsBadExamples);
  return labelsOf(readLabelledTexts(source, /*labelled=*/true, bad), source.describe());
}

LabelSet readLabelsOfWords(const DataSource &source, bool skipsBadExamples) {
  BadExamples bad(skipsBadExamples);
  return labelsOf(readTaggedSentences(source, /*labelled=*/true, bad), source.describe());
}

LabelSet readLabelsOfImages(const DataSource &source, bool skipsBadExamples) {
  BadExamples bad(skipsBadExamples);
  return labelsOf(readLabelledImages(source, /*labelled=*/true, bad), source.describe());
}

bool coversLabels(const std::vector<std::string> &names, std::span<const std::string> labels) {
  LabelIndex index(names);
  try {
    for (const std::string &label : labels)
      index.classOf(label);
  } catch (const Error &) {
    return false;
  }
  return true;
}

} // namespace kiln
