// Each distinct text is embedded once, with the first example that has it.
#include "runtime/tasks/embedding/Retrieval.h"

#include "runtime/tasks/Scores.h"
#include "runtime/tasks/embedding/RankedSet.h"
#include "runtime/tasks/embedding/TextPool.h"
#include "runtime/tasks/embedding/Vectors.h"

namespace kiln {
namespace {

class RetrievalSet final : public RankedSet {
public:
  /// `encoded` has a sequence for each of the example's texts.
  void add(const LabelledText &example, std::vector<Sequence> encoded) {
    Row row{.firstNew = static_cast<uint32_t>(pool.size())};
    std::vector<uint32_t> texts = pool.add(example);
    for (size_t i = 0; i < texts.size(); ++i) {
      if (texts[i] == row.firstNew + row.sequences.size())
        row.sequences.push_back(std::move(encoded[i]));
      if (i > 0 && places.try_emplace(texts[i], std::ssize(documents)).second)
        documents.push_back(texts[i]);
    }
    row.anchor = texts[0];
    row.positive = places[texts[1]];
    addExample(example.id, row.anchor);
    rows.push_back(std::move(row));
  }

  Request prepare(size_t example, std::string_view) override {
    return {rows[example].sequences, [this, text = rows[example].firstNew](Outputs outputs) {
              for (size_t i = 0; i < outputs.size(); ++i)
                store(text + i, outputs[i]);
              return std::string();
            }};
  }

private:
  struct Row {
    /// The texts that no earlier row has, which are numbered from `firstNew` on.
    uint32_t firstNew;
    std::vector<Sequence> sequences;
    uint32_t anchor;
    /// An index into `documents`.
    Eigen::Index positive;
  };

  void store(size_t text, std::span<const float> embedding) {
    requireFinite(embedding);
    units.resize(static_cast<Eigen::Index>(pool.size()), std::ssize(embedding));
    units.row(static_cast<Eigen::Index>(text)) =
        Eigen::RowVectorXf::Map(embedding.data(), units.cols()).normalized();
  }

  /// Among equal scores, the earlier document ranks higher.
  std::vector<size_t> rankPositives() const override {
    constexpr size_t blockRows = 256;
    Vectors corpus = units(documents, Eigen::indexing::all);
    std::vector<size_t> ranks;
    for (size_t first = 0; first < rows.size(); first += blockRows) {
      std::span<const Row> block =
          std::span(rows).subspan(first, std::min(blockRows, rows.size() - first));
      std::vector<uint32_t> anchors(block.size());
      std::ranges::transform(block, anchors.begin(), &Row::anchor);
      Vectors scores = Vectors(units(anchors, Eigen::indexing::all)) * corpus.transpose();
      for (Eigen::Index i = 0; const Row &row : block) {
        auto all = scores.row(i++).array();
        ranks.push_back(1 + (all > all[row.positive]).count() +
                        (all.head(row.positive) == all[row.positive]).count());
      }
    }
    return ranks;
  }

  TextPool pool;
  std::vector<Row> rows;
  /// The numbers of the texts that are searched, and each one's index there.
  std::vector<uint32_t> documents;
  std::unordered_map<uint32_t, Eigen::Index> places;
  Vectors units;
};

} // namespace

std::unique_ptr<DataSet>
makeRetrievalSet(const LabelledTexts &data,
                 const std::function<Sequence(const std::string &)> &encode, BadExamples &bad) {
  auto set = std::make_unique<RetrievalSet>();
  for (const LabelledText &example : data.examples)
    bad.passes(example.where, [&] {
      std::vector<Sequence> encoded;
      for (std::string_view text : textsOf(example))
        encoded.push_back(encode(std::string(text)));
      set->add(example, std::move(encoded));
    });
  return set;
}

} // namespace kiln
