// Text classification: classes or scores for a text or a pair of texts. A row that has
// `candidate_labels` is classified zero-shot instead.
#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Task.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"
#include "runtime/tasks/classification/Glue.h"
#include "runtime/tasks/classification/ZeroShot.h"
#include "runtime/tasks/embedding/Reranking.h"

namespace kiln {
namespace {

class TextClassification final : public Task {
public:
  TextClassification(const TaskModel &model, const RunOptions &options)
      : model(model), encoder(model), classifier(model.classes(), options.topK),
        zeroShot(model, options), prompt(choosePrompt(model, options)), glueTask(options.glueTask),
        ranks(model.description().batch_loss == pef::BatchLoss::Mnrl) {}

  Request prepare(const nlohmann::json &row, std::string_view) override {
    if (zeroShot.isRequired() || ZeroShot::isAskedBy(row))
      return zeroShot.prepare(row, encoder);
    return classifier.makeRequest(encoder.encodeRow(row, promptOfRow(row, model, prompt)));
  }

  void endRows(std::string_view source) override { encoder.reportTruncation(source); }

  std::unique_ptr<DataSet> read(const DataSource &source, bool labelled,
                                BadExamples &bad) override {
    if (!labelled && zeroShot.isRequired())
      throw badInput("zero-shot classification reads its rows from --input, not from a test set");
    if (!labelled)
      return prepareTexts(*this, source, bad, std::make_unique<PredictedTexts>(classifier));
    LabelledTexts data = readTexts(source, bad);
    if (!data.examples.front().hasLabel())
      return makeRerankingSet(data, source, encoder, prompt, bad);
    std::unique_ptr<ClassifiedSet> set =
        glueTask.empty() ? std::make_unique<ClassifiedSet>(classifier)
                         : std::make_unique<GlueSet>(classifier, glueTask, data.classNames);
    forEachExample(data, source, bad, std::bind_front(&ClassifiedSet::addExample, set.get()));
    return set;
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) override {
    if (ranks)
      return makeRankedPairs(readTexts(source, bad), source, encoder, prompt, bad);
    std::vector<Example> examples;
    LabelledTexts data = readTexts(source, bad);
    if (!data.examples.front().hasLabel())
      throw badInput("{} has no column `label` or `score`. Name one with --label_column_name, or "
                     "train on anchors and positives with --loss mnrl",
                     source.describe());
    forEachExample(data, source, bad,
                   [&](const std::string &, Example one) { examples.push_back(std::move(one)); });
    if (examples.empty())
      throw badInput("{} holds no usable example", source.describe());
    return std::make_unique<ExampleList>(std::move(examples));
  }

private:
  /// A reranker's rows may have a score, or no label but negatives.
  LabelledTexts readTexts(const DataSource &source, BadExamples &bad) const {
    return classifier.names().size() == 1 ? readTextTuples(source, bad, /*isReranker=*/true)
                                          : readLabelledTexts(source, /*labelled=*/true, bad);
  }

  void forEachExample(const LabelledTexts &data, const DataSource &source, BadExamples &bad,
                      const std::function<void(std::string id, Example)> &visit) {
    auto readLabels = classifier.labelReader(data);
    for (const LabelledText &text : data.examples)
      bad.passes(text.where, [&] {
        auto [labels, targets] = readLabels(text);
        Sequence sequence = encoder.encode(prompt + text.text, text.pair.value_or(""));
        visit(text.id, {std::move(sequence), std::move(labels), std::move(targets)});
      });
    endRows(source.describe());
  }

  const TaskModel &model;
  TextEncoder encoder;
  Classifier classifier;
  ZeroShot zeroShot;
  std::string prompt, glueTask;
  bool ranks;
};

} // namespace

std::unique_ptr<Task> createTextClassification(const TaskModel &model, const RunOptions &options) {
  return std::make_unique<TextClassification>(model, options);
}

} // namespace kiln
