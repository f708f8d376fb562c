// Spells, collects and looks up labels.
#include "runtime/data/Labels.h"

#include "runtime/base/Error.h"
#include "runtime/data/Cells.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

namespace kiln {

std::string spellLabel(std::string_view cell) {
  std::string_view label = trimmed(cell);
  if (label.empty())
    throw badInput("the label is empty");
  // A code such as "007" or "1e5" keeps its spelling.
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
  std::map<std::string, std::string> spellings;
  for (const std::string &label : labels)
    if (auto [other, isNew] = spellings.emplace(inLowerCase(label), label); !isNew)
      warn(fmt::format("{} has the labels '{}' and '{}', which become two classes", source,
                       other->second, label));
  return set;
}

LabelSet labelsOf(std::span<const LabelledText> examples, std::string_view source) {
  std::set<std::string> labels;
  for (const LabelledText &example : examples)
    labels.insert(example.labels.begin(), example.labels.end());
  if (std::ranges::any_of(examples, &LabelledText::hasLabelList))
    return sortedClasses(labels, LabelSet::MultiLabel, source);
  // A stray word among scores is a bad example, and does not turn each score into a class.
  if (std::ranges::any_of(labels, isFraction) &&
      2 * std::ranges::count_if(labels, isNumeral) > std::ssize(labels))
    return {LabelSet::Regression};
  return sortedClasses(labels, LabelSet::SingleLabel, source);
}

LabelSet labelsOf(std::span<const TaggedSentence> sentences, std::string_view source) {
  std::set<std::string> tags;
  for (const TaggedSentence &sentence : sentences)
    tags.insert(sentence.tags.begin(), sentence.tags.end());
  return sortedClasses(tags, LabelSet::SingleLabel, source);
}

double scoreOfLabel(std::string_view label) {
  if (std::optional<double> score = parseNumber(label))
    return *score;
  throw badInput("the label '{:.80}' is not a number, which regression needs", label);
}

LabelIndex::LabelIndex(std::vector<std::string> list) : names(std::move(list)) {
  for (int32_t index = 0; index < std::ssize(names); ++index)
    classes.emplace(names[index], index);
  for (int32_t index = 0; index < std::ssize(names); ++index)
    classes.emplace(inLowerCase(names[index]), index);
  bool takesIndices = !std::ranges::all_of(names, isNumeral);
  for (int32_t index = 0; index < std::ssize(names); ++index)
    classes.emplace(takesIndices ? std::to_string(index) : spellLabel(names[index]), index);
}

int32_t LabelIndex::classOf(const std::string &label) const {
  for (const std::string &spelling : {label, inLowerCase(label)})
    if (auto found = classes.find(spelling); found != classes.end())
      return found->second;
  constexpr size_t shown = 12;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), shown); ++i)
    list += fmt::format("{}'{}'", i ? ", " : "", names[i]);
  throw badInput("the label '{:.80}' is none of the model's {}, which are {}{}", label,
                 names.size(), list, names.size() > shown ? " and more" : "");
}

} // namespace kiln
