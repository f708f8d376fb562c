// A data set whose requests are all prepared when it is read, so that it warns only once however
// often it is run.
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

  /// A set without labels has no metrics.
  std::vector<Metric> metrics() const override { return {}; }
  std::vector<std::string> metricNames() const override { return {}; }
  /// Writes eval_predictions.json: a list with each example's output line.
  void writeDetails(const std::filesystem::path &directory) const final;

protected:
  /// Called with each example's outputs, before its answer is formatted.
  virtual void observe(size_t /*example*/, Outputs) {}

private:
  std::vector<std::string> ids, answers;
  std::vector<Request> requests;
};

/// Reads a table of texts into `set`, and prepares each as the task would prepare an input line.
std::unique_ptr<DataSet>
prepareTexts(Task &task, const DataSource &source, BadExamples &bad,
             std::unique_ptr<PreparedSet> set = std::make_unique<PreparedSet>());

} // namespace kiln
