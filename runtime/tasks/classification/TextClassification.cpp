// Text classification: classes or scores for a text or a pair of texts. A row that has
// `candidate_labels` is classified zero-shot instead.
#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Task.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"
#include "runtime/tasks/classification/Classifier.h"
#include "runtime/tasks/classification/ZeroShot.h"

namespace kiln {
namespace {

class TextClassification final : public Task {
public:
  TextClassification(const TaskModel &model, const RunOptions &options)
      : encoder(model), classifier(model.classes(), options.topK), zeroShot(model, options),
        prompt(choosePrompt(model, options)) {}

  Request prepare(const nlohmann::json &row, std::string_view) override {
    if (zeroShot.isRequired() || ZeroShot::isAskedBy(row))
      return zeroShot.prepare(row, encoder);
    const std::string &text = textOf(row, "text");
    return classifier.makeRequest(encoder.encode(prompt + text, pairOf(row)));
  }

  void endRows(std::string_view source) override { encoder.reportTruncation(source); }

  std::unique_ptr<DataSet> read(const DataSource &source, bool labelled,
                                BadExamples &bad) override {
    if (!labelled && zeroShot.isRequired())
      throw badInput("zero-shot classification reads its rows from --input, not from a test set");
    if (!labelled)
      return prepareTexts(*this, source, bad);
    auto set = std::make_unique<ClassifiedSet>(classifier);
    forEachExample(source, bad, std::bind_front(&ClassifiedSet::addExample, set.get()));
    return set;
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) override {
    std::vector<Example> examples;
    forEachExample(source, bad,
                   [&](const std::string &, Example one) { examples.push_back(std::move(one)); });
    if (examples.empty())
      throw badInput("{} holds no usable example", source.describe());
    return std::make_unique<ExampleList>(std::move(examples));
  }

private:
  void forEachExample(const DataSource &source, BadExamples &bad,
                      const std::function<void(std::string id, Example)> &visit) {
    LabelledTexts data = readLabelledTexts(source, /*labelled=*/true, bad);
    auto readLabels = classifier.labelReader(data);
    for (const LabelledText &text : data.examples)
      bad.passes(text.where, [&] {
        auto [labels, targets] = readLabels(text);
        Sequence sequence = encoder.encode(prompt + text.text, text.pair.value_or(""));
        visit(text.id, {std::move(sequence), std::move(labels), std::move(targets)});
      });
    endRows(source.describe());
  }

  TextEncoder encoder;
  Classifier classifier;
  ZeroShot zeroShot;
  std::string prompt;
};

} // namespace

std::unique_ptr<Task> createTextClassification(const TaskModel &model, const RunOptions &options) {
  return std::make_unique<TextClassification>(model, options);
}

} // namespace kiln
