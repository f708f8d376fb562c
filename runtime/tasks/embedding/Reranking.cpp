// A batch's pairs are tokenized when it is drawn, because they depend on its other examples.
#include "runtime/tasks/embedding/Reranking.h"

#include "runtime/tasks/Scores.h"
#include "runtime/tasks/TextEncoder.h"
#include "runtime/tasks/embedding/Losses.h"
#include "runtime/tasks/embedding/RankedSet.h"
#include "runtime/tasks/embedding/TextPool.h"
#include "runtime/tasks/embedding/TupleSet.h"

namespace kiln {
namespace {

class RankedPairs final : public TrainingSet {
public:
  RankedPairs(TextEncoder &encoder, std::string prompt)
      : encoder(encoder), prompt(std::move(prompt)) {}

  /// Throws if one of the example's own pairs cannot be encoded.
  void add(const LabelledText &given) {
    std::vector<uint32_t> texts = pool.add(given);
    encodeOwnPairs(texts);
    rows.push_back(std::move(texts));
  }

  size_t size() const override { return rows.size(); }
  std::span<const uint32_t> exclusiveTexts(size_t index) const override { return rows[index]; }
  Example example(size_t index, uint64_t, uint64_t) const override {
    return encodeOwnPairs(rows[index]);
  }

  /// Like sentence-transformers, each anchor also gets four of the other examples' candidates.
  std::vector<Example> batch(std::span<const size_t> indices, uint64_t epoch,
                             uint64_t seed) const override {
    constexpr size_t sampledNegatives = 4;
    std::vector<Example> examples = TrainingSet::batch(indices, epoch, seed);
    size_t columns = rows.front().size() - 1, others = (indices.size() - 1) * columns;
    for (size_t own = 0; own < indices.size(); ++own) {
      uint64_t key = splitMix(splitMix(seed, epoch), indices[own]);
      std::vector<size_t> drawn;
      for (uint64_t draw = 0; drawn.size() < std::min(sampledNegatives, others); ++draw)
        if (size_t choice = splitMix(key, draw) % others; std::ranges::count(drawn, choice) == 0)
          drawn.push_back(choice);
      for (size_t choice : drawn) {
        const std::vector<uint32_t> &other =
            rows[indices[(own + 1 + choice / columns) % indices.size()]];
        examples[own].companions.push_back(
            encodePair(rows[indices[own]][0], other[1 + choice % columns]));
      }
    }
    return examples;
  }

private:
  Sequence encodePair(uint32_t anchor, uint32_t candidate) const {
    return encoder.encode(prompt + pool[anchor], pool[candidate]);
  }

  Example encodeOwnPairs(std::span<const uint32_t> texts) const {
    Example example{encodePair(texts[0], texts[1])};
    for (uint32_t negative : texts.subspan(2))
      example.companions.push_back(encodePair(texts[0], negative));
    return example;
  }

  TextEncoder &encoder;
  std::string prompt;
  TextPool pool;
  std::vector<std::vector<uint32_t>> rows;
};

class RerankingSet final : public RankedSet {
public:
  /// The positive pair comes first.
  void add(std::string id, std::vector<Sequence> given) {
    addExample(std::move(id), static_cast<uint32_t>(size()));
    pairs.push_back(std::move(given));
    ranks.emplace_back();
  }

  /// A tie counts against the positive, so that a constant score does not look perfect.
  Request prepare(size_t example, std::string_view) override {
    return {pairs[example], [this, example](Outputs logits) {
              ranks[example] = std::ranges::count_if(logits, [&](const std::vector<float> &logit) {
                requireFinite(logit);
                return logit.front() >= logits.front().front();
              });
              return std::string();
            }};
  }

private:
  std::vector<size_t> rankPositives() const override { return ranks; }

  std::vector<std::vector<Sequence>> pairs;
  std::vector<size_t> ranks;
};

} // namespace

std::unique_ptr<TrainingSet> makeRankedPairs(const LabelledTexts &data, const DataSource &source,
                                             TextEncoder &encoder, const std::string &prompt,
                                             BadExamples &bad) {
  requireAnchors(data, source);
  auto set = std::make_unique<RankedPairs>(encoder, prompt);
  for (const LabelledText &example : data.examples)
    bad.passes(example.where, [&] { set->add(example); });
  encoder.reportTruncation(source.describe());
  if (set->size() == 0)
    throw badInput("{} holds no usable example", source.describe());
  set->batchLoss = computeRerankerLoss;
  set->batchLossName = "mnrl";
  return set;
}

std::unique_ptr<DataSet> makeRerankingSet(const LabelledTexts &data, const DataSource &source,
                                          TextEncoder &encoder, const std::string &prompt,
                                          BadExamples &bad) {
  if (data.examples.front().negatives.empty())
    throw badInput("{} has no `label`, `score` or `negative` column to evaluate with. Name the "
                   "labels with --label_column_name, or add negatives to rank each positive among",
                   source.describe());
  auto set = std::make_unique<RerankingSet>();
  for (const LabelledText &example : data.examples)
    bad.passes(example.where, [&] {
      std::vector<Sequence> pairs;
      std::vector<std::string_view> texts = textsOf(example);
      for (std::string_view candidate : std::span(texts).subspan(1))
        pairs.push_back(encoder.encode(prompt + example.text, candidate));
      set->add(example.id, std::move(pairs));
    });
  encoder.reportTruncation(source.describe());
  return set;
}

} // namespace kiln
