// Reads a training file for its labels alone.
#include "runtime/data/TrainingLabels.h"

#include "runtime/base/Error.h"

#include <algorithm>

namespace kiln {

LabelSet readLabelsOfTexts(const std::filesystem::path &file, const ColumnNames &columns,
                           bool skipsBadExamples) {
  DataSource source{file};
  BadExamples bad(skipsBadExamples);
  std::vector<LabelledText> examples = readLabelledTexts(source, columns, /*labelled=*/true, bad);
  std::optional<size_t> flags = countLabelFlags(examples);
  if (!flags)
    return labelsOf(examples, source.describe());
  LabelSet set{LabelSet::MultiLabel};
  for (size_t id = 0; id < *flags; ++id)
    set.names.push_back(std::to_string(id));
  return set;
}

LabelSet readLabelsOfWords(const std::filesystem::path &file, const ColumnNames &columns,
                           bool skipsBadExamples) {
  DataSource source{file};
  BadExamples bad(skipsBadExamples);
  return labelsOf(readTaggedSentences(source, columns, /*labelled=*/true, bad), source.describe());
}

std::optional<size_t> countLabelFlags(std::span<const LabelledText> examples) {
  size_t count = examples.front().labels.size();
  bool repeats = false;
  for (const LabelledText &example : examples) {
    size_t ones = std::ranges::count(example.labels, "1");
    size_t zeros = std::ranges::count(example.labels, "0");
    if (example.labels.size() != count || ones + zeros != count)
      return std::nullopt;
    repeats |= std::max(ones, zeros) > 1;
  }
  return repeats ? std::optional(count) : std::nullopt;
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

std::string listLabels(std::span<const std::string> names) {
  constexpr size_t shown = 12;
  std::string list;
  for (const std::string &name : names.first(std::min(names.size(), shown)))
    list += fmt::format("{}'{:.80}'", list.empty() ? "" : ", ", name);
  return names.size() > shown ? fmt::format("{} and {} more", list, names.size() - shown) : list;
}

} // namespace kiln
