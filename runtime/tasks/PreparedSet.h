// A data set whose requests are all made when it is read, so that it warns once however often it
// is run.
#pragma once

#include "runtime/tasks/Task.h"

namespace kiln {

class PreparedSet : public DataSet {
public:
  /// `id` is JSON.
  void add(std::string id, Request request);

  size_t size() const final { return requests.size(); }
  std::string idOf(size_t example) const final { return ids[example]; }
  Request prepare(size_t example, std::string_view where) final;

  /// None, for a set without labels.
  std::vector<Metric> metrics() const override { return {}; }
  std::vector<std::string> metricNames() const override { return {}; }
  /// Writes eval_predictions.json: a list of the lines that answer the examples.
  void writeDetails(const std::filesystem::path &directory) const final;

protected:
  /// Sees the outputs of each example, before its request answers.
  virtual void observe(size_t /*example*/, Outputs) {}

private:
  std::vector<std::string> ids, answers;
  std::vector<Request> requests;
};

/// The texts of a table, each as the task would take it on a line.
std::unique_ptr<DataSet> prepareTexts(Task &task, const DataSource &source, BadExamples &bad);

} // namespace kiln
