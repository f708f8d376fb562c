// Every relevant document has the same gain, and each metric is a mean over the queries.
#include "runtime/tasks/embedding/RankedSet.h"

#include "runtime/base/OutputFile.h"
#include "runtime/io/data/RowTracker.h"

#include <cmath>
#include <set>

namespace kiln {

std::vector<Metric> RankedSet::metrics() const {
  constexpr size_t cutoff = 10;
  ranks = rankPositives();
  std::map<uint32_t, std::set<size_t>> byQuery;
  for (size_t example = 0; example < size(); ++example)
    byQuery[queries[example]].insert(ranks[example]);

  auto discount = [](size_t rank) { return rank <= cutoff ? 1 / std::log2(rank + 1) : 0; };
  double ndcg = 0, mrr = 0, topRecall = 0, recall = 0;
  for (const auto &[query, relevant] : byQuery) {
    double gain = 0, ideal = 0, share = 1 / static_cast<double>(relevant.size());
    for (size_t place = 1; size_t rank : relevant) {
      gain += discount(rank);
      ideal += discount(place++);
      topRecall += rank == 1 ? share : 0;
      recall += rank <= cutoff ? share : 0;
    }
    ndcg += gain / ideal;
    mrr += *relevant.begin() <= cutoff ? 1 / static_cast<double>(*relevant.begin()) : 0;
  }
  std::vector<Metric> metrics;
  for (double sum : {ndcg, mrr, topRecall, recall})
    metrics.push_back({metricNames()[metrics.size()], sum / static_cast<double>(byQuery.size())});
  return metrics;
}

void RankedSet::writeDetails(const std::filesystem::path &directory) const {
  std::string text;
  for (size_t i = 0; i < ranks.size(); ++i)
    text += fmt::format("{}\n    {}", i > 0 ? "," : "[",
                        replyLine(ids[i], fmt::format(R"("rank": {})", ranks[i])));
  writeFile(directory / "eval_predictions.json", text + "\n]\n");
}

} // namespace kiln
