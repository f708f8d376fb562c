// A validation set in which each query has a ranking of documents.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

/// Its metrics are those of sentence-transformers' InformationRetrievalEvaluator.
class RankedSet : public DataSet {
public:
  size_t size() const final { return ids.size(); }
  std::string idOf(size_t example) const final { return ids[example]; }

  std::vector<Metric> metrics() const final;
  std::vector<std::string> metricNames() const final {
    return {"ndcg@10", "mrr@10", "recall@1", "recall@10"};
  }
  /// Writes eval_predictions.json, with the rank of each example's positive.
  void writeDetails(const std::filesystem::path &directory) const final;

protected:
  /// Examples with the same `query` number are one query with several relevant documents.
  void addExample(std::string id, uint32_t query) {
    ids.push_back(std::move(id));
    queries.push_back(query);
  }

  /// The rank of each example's positive, from 1. Different documents of a query never share one.
  virtual std::vector<size_t> rankPositives() const = 0;

private:
  std::vector<std::string> ids;
  std::vector<uint32_t> queries;
  /// From the last call of `metrics`.
  mutable std::vector<size_t> ranks;
};

} // namespace kiln
