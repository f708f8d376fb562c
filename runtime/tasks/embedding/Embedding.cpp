// Feature extraction: an embedding for each text. Evaluation measures how well the cosine
// similarities of pairs correlate with their labels.
#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/PreparedSet.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/Statistics.h"
#include "runtime/tasks/Task.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"

#include <cmath>
#include <numeric>

namespace kiln {
namespace {

double cosineOf(Outputs pair) {
  auto dot = [&](size_t left, size_t right) {
    requireFinite(pair[left]);
    return std::inner_product(pair[left].begin(), pair[left].end(), pair[right].begin(), 0.0);
  };
  double lengths = std::sqrt(dot(0, 0) * dot(1, 1));
  return lengths > 0 ? dot(0, 1) / lengths : 0;
}

class SimilaritySet final : public PreparedSet {
public:
  void addPair(std::string id, std::vector<Sequence> pair, double score) {
    add(std::move(id), {std::move(pair), [](Outputs outputs) {
                          return R"("cosine": )" + realJson(cosineOf(outputs));
                        }});
    scores.push_back(score);
    cosines.emplace_back();
  }

  std::vector<Metric> metrics() const override {
    return {{"pearson", pearsonCorrelation(cosines, scores)},
            {"spearmanr", spearmanCorrelation(cosines, scores)}};
  }
  std::vector<std::string> metricNames() const override { return {"pearson", "spearmanr"}; }

private:
  void observe(size_t example, Outputs outputs) override { cosines[example] = cosineOf(outputs); }

  std::vector<double> scores, cosines;
};

class TextEmbedding final : public Task {
public:
  TextEmbedding(const TaskModel &model, const RunOptions &options)
      : model(model), encoder(model), prompt(choosePrompt(model, options)) {}

  Request prepare(const nlohmann::json &row, std::string_view) override {
    const std::string &text = textOf(row, "text");
    return {{encode(text, pairOf(row))}, [this](Outputs outputs) { return fieldsOf(outputs[0]); }};
  }

  std::optional<size_t> embeddingSize() const override {
    return model.forward().isPooled() ? std::optional(model.forward().outputWidth()) : std::nullopt;
  }

  void endRows(std::string_view source) override { encoder.reportTruncation(source); }

  std::unique_ptr<DataSet> read(const DataSource &source, bool labelled,
                                BadExamples &bad) override {
    if (!labelled)
      return prepareTexts(*this, source, bad);
    std::vector<LabelledText> texts = readLabelledTexts(source, labelled, bad).examples;
    if (!texts.front().pair || !model.forward().isPooled())
      throw badInput(
          "--do_eval compares the pooled embeddings of two texts with their score, but {}",
          texts.front().pair ? "the artifact was compiled with --pooling none"
                             : source.describe() + " has one column of text");
    auto set = std::make_unique<SimilaritySet>();
    for (const LabelledText &text : texts)
      bad.passes(text.where, [&] {
        if (text.labels.size() != 1)
          throw badInput("the example has {} scores, but needs one", text.labels.size());
        double score = scoreOfLabel(text.labels.front());
        set->addPair(text.id, {encode(text.text), encode(*text.pair)}, score);
      });
    endRows(source.describe());
    return set;
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &, BadExamples &) override {
    throw badInput("feature-extraction has no loss to train with");
  }

private:
  Sequence encode(const std::string &text, std::string_view pair = "") {
    return encoder.encode(prompt + text, pair);
  }

  std::string fieldsOf(std::span<const float> rows) const {
    requireFinite(rows);
    if (model.forward().isPooled())
      return R"("embedding": )" + floatsJson(rows);
    return R"("embedding": )" + matrixJson(rows, model.forward().outputWidth());
  }

  const TaskModel &model;
  TextEncoder encoder;
  std::string prompt;
};

} // namespace

std::unique_ptr<Task> createEmbedding(const TaskModel &model, const RunOptions &options) {
  if (!model.program().model->embedding)
    throw badInput("the artifact has no pooling settings; compile it again");
  return std::make_unique<TextEmbedding>(model, options);
}

} // namespace kiln
