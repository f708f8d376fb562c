// Reads a training file for its labels alone.
#include "runtime/io/data/TrainingLabels.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/LabelledImages.h"

namespace kiln {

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
