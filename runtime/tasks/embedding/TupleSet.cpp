// A column that a loss would ignore is an error, because it usually means that another was meant.
#include "runtime/tasks/embedding/TupleSet.h"

#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"
#include "runtime/tasks/embedding/Losses.h"
#include "runtime/tasks/embedding/TextPool.h"

#include <fmt/ranges.h>

#include <cmath>

namespace kiln {

std::vector<float> readTargets(const LabelledText &example, size_t width) {
  if (example.labels.size() != width)
    throw badInput("the example has {} {}, but needs {}", example.labels.size(),
                   width == 1 ? "scores" : "values in its vector", width);
  std::vector<float> targets;
  for (const std::string &label : example.labels)
    if (!std::isfinite(targets.emplace_back(static_cast<float>(scoreOfLabel(label)))))
      throw badInput("the label {:.80} is out of range", label);
  return targets;
}

void requireAnchors(const LabelledTexts &data, const DataSource &source) {
  const LabelledText &first = data.examples.front();
  if (first.hasLabel())
    throw badInput("{} has labels, and --loss mnrl would take every row as a matching pair. Keep "
                   "only those rows and drop the column, or choose another loss",
                   source.describe());
  if (!first.pair)
    throw badInput("{} has one column of text, and needs `anchor` and `positive`; name them with "
                   "--text_column_names",
                   source.describe());
}

namespace {

class TupleSet final : public TrainingSet {
public:
  struct Row {
    /// Indices into `sequences`.
    std::vector<uint32_t> texts;
    std::vector<float> targets;
  };

  size_t size() const override { return rows.size(); }

  Example example(size_t index, uint64_t, uint64_t) const override {
    const Row &row = rows[index];
    Example example{.sequence = sequences[row.texts.front()], .targets = row.targets};
    for (uint32_t text : std::span(row.texts).subspan(1))
      example.companions.push_back(sequences[text]);
    return example;
  }

  /// A second copy of a positive would count as a negative.
  std::span<const uint32_t> exclusiveTexts(size_t index) const override {
    return rows[index].targets.empty() ? rows[index].texts : std::span<const uint32_t>();
  }

  std::vector<Sequence> sequences;
  std::vector<Row> rows;
};

pef::BatchLoss chooseLoss(pef::BatchLoss given, const LabelledTexts &data,
                          const DataSource &source) {
  using enum pef::BatchLoss;
  const LabelledText &first = data.examples.front();
  pef::BatchLoss implied = first.hasLabelList ? Mse : first.hasLabel() ? Cosent : Mnrl;
  pef::BatchLoss loss = given == None ? implied : given;
  if (loss == Mnrl)
    requireAnchors(data, source);
  else if (loss == Mse && implied != Mse)
    throw badInput("--loss mse needs a teacher's vector in the column `label`, which {} lacks",
                   source.describe());
  else if (loss != Mse && (implied != Cosent || textsOf(first).size() != 2))
    throw badInput(
        "the loss {} needs two columns of text and a `score`, which {} does not have. To "
        "train a classifier, give --task_name text-classification",
        pef::nameOf(loss), source.describe());
  if (given == None)
    inform(fmt::format("the columns of '{}' call for --loss {}", source.file.string(),
                       pef::nameOf(loss)));
  return loss;
}

} // namespace

std::unique_ptr<TrainingSet> readTupleSet(const DataSource &source, const TaskModel &model,
                                          const RunOptions &options, TextEncoder &encoder,
                                          BadExamples &bad) {
  size_t width = model.forward().outputWidth();
  const std::vector<uint32_t> &dims = options.matryoshkaDims;
  if (!dims.empty() && std::ranges::max(dims) > width)
    throw badInput("--matryoshka_dims has {}, but an embedding has only {} dimensions",
                   std::ranges::max(dims), width);
  LabelledTexts data = readTextTuples(source, bad);
  pef::BatchLoss loss = chooseLoss(
      options.loss == pef::BatchLoss::None ? model.description().batch_loss : options.loss, data,
      source);

  auto set = std::make_unique<TupleSet>();
  TextPool pool;
  float largestScore = 0;
  for (const LabelledText &example : data.examples)
    bad.passes(example.where, [&] {
      TupleSet::Row row{pool.add(example)};
      set->sequences.resize(pool.size());
      // sentence-transformers does not train with the model's default prompt.
      for (uint32_t text : row.texts)
        if (set->sequences[text].ids.empty())
          set->sequences[text] = encoder.encode(
              (options.promptName ? choosePrompt(model, options) : options.prompt.value_or("")) +
              pool[text]);
      if (loss != pef::BatchLoss::Mnrl)
        row.targets = readTargets(example, loss == pef::BatchLoss::Mse ? width : 1);
      if (loss == pef::BatchLoss::Cosine)
        largestScore = std::max(largestScore, std::abs(row.targets.front()));
      set->rows.push_back(std::move(row));
    });
  encoder.reportTruncation(source.describe());
  if (set->rows.empty())
    throw badInput("{} holds no usable example", source.describe());
  if (largestScore > 1)
    throw badInput(
        "{} has a score of {}, which no cosine can reach. Scale the scores to at most 1, "
        "or give --loss cosent, which uses only their order",
        source.describe(), largestScore);
  set->batchLoss = makeEmbedderLoss(loss, dims);
  set->batchLossName = fmt::format("{} {}", pef::nameOf(loss), dims);
  return set;
}

} // namespace kiln
