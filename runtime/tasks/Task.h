// The interface of a task, which turns an input into sequences, and their outputs into an answer.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/engine/Sequence.h"
#include "runtime/io/data/DataSource.h"
#include "runtime/io/data/Labels.h"
#include "runtime/tasks/RunOptions.h"

#include <nlohmann/json_fwd.hpp>

#include <memory>

namespace kiln {

class BadExamples;
class TaskModel;

struct Request {
  std::vector<Sequence> sequences;
  /// Formats the members of the output line's JSON object, without the braces and `id`.
  std::function<std::string(Outputs)> answer;
  /// The answer as numbers, for a caller that wants no JSON. If it is not set, they are the first
  /// sequence's output.
  std::function<std::vector<float>(Outputs)> values;

  bool isTruncated() const { return std::ranges::any_of(sequences, &Sequence::isTruncated); }
  std::vector<float> valuesOf(Outputs outputs) const {
    return values ? values(outputs) : outputs.front();
  }
};

/// If a text of the request was cut, makes its answer say so.
Request markTruncation(Request request);

struct Metric {
  std::string name;
  double value;
};

/// The examples of a file. The data set keeps their answers, to compute its metrics.
class DataSet {
public:
  virtual ~DataSet() = default;

  virtual size_t size() const = 0;
  /// The example's id, formatted as JSON.
  virtual std::string idOf(size_t example) const = 0;
  /// `where` names the example in warnings. Throws a BadInput for a bad example.
  virtual Request prepare(size_t example, std::string_view where) = 0;

  /// Computed over the examples that were answered.
  virtual std::vector<Metric> metrics() const = 0;
  /// The names that `metrics` will return once all examples are answered.
  virtual std::vector<std::string> metricNames() const = 0;
  /// Writes the task's own `eval_*.json` files.
  virtual void writeDetails(const std::filesystem::path &directory) const = 0;
  /// Writes the files in which the task's example script gives its predictions for a test set.
  /// `setName` tells several test sets apart.
  virtual void writePredictions(const std::filesystem::path & /*directory*/,
                                std::string_view /*setName*/) const {}
};

class Task {
public:
  virtual ~Task() = default;

  /// Throws if the task does not support answering individual rows.
  virtual void requireAnswers() const {}

  /// `where` names the row in warnings. Throws a BadInput for a bad row. Except for audio, many
  /// threads may call this at once, and also the functions of the results.
  virtual Request prepare(const nlohmann::json &row, std::string_view where) = 0;

  /// Like `prepare`, but the answer says if a text was cut, and the row may forbid that.
  Request prepareRow(const nlohmann::json &row, std::string_view where);

  /// For a task whose answer is one vector, its size.
  virtual std::optional<size_t> embeddingSize() const { return std::nullopt; }

  /// Runs the jobs for the rows that `prepare` accepted. Most tasks need only one forward pass.
  virtual void run(TaskModel &model, const JobSource &source, const UrgentJobs &urgent);

  /// Warns about what happened to the rows since the last call, such as truncation. `source` names
  /// them, or is empty if the caller needs no warning.
  virtual void endRows(std::string_view /*source*/) {}

  /// The names of the files in --data_dir, or nothing if the task has none.
  virtual std::string_view trainFile() const { return ""; }
  virtual std::string_view validationFile() const { return ""; }

  /// Whether a held-out validation set is the start of the file rather than a random sample.
  /// Adjacent rows of a corpus, or questions about one context, must stay in the same split.
  virtual bool holdsOutFirstRows() const { return false; }

  /// Throws if the file is meant for another task.
  virtual void checkTrainingData(const DataSource &) const {}

  /// Reads examples for evaluation or prediction.
  virtual std::unique_ptr<DataSet> read(const DataSource &source, bool labelled,
                                        BadExamples &bad) = 0;

  /// Reads and checks examples for computing a loss.
  virtual std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) = 0;

  /// Whether evaluation measures the loss of `readExamples`, and not the answers to `read`.
  virtual bool isEvaluatedByLoss() const { return false; }
};

/// A row of the table of tasks.
struct TaskKind {
  std::string_view name;
  /// The model and the options must outlive the task.
  std::unique_ptr<Task> (*create)(const TaskModel &, const RunOptions &);
  InputKind input = InputKind::Texts;
  /// Finds a classifier's labels in its training file.
  LabelReader readLabels = nullptr;
};

/// The task with this canonical name.
TaskKind findTask(std::string_view name);

// The tasks. Each is defined in a subdirectory, and has a row in the table of Task.cpp.
std::unique_ptr<Task> createQuestionAnswering(const TaskModel &, const RunOptions &);
std::unique_ptr<Task> createTextClassification(const TaskModel &, const RunOptions &);
std::unique_ptr<Task> createImageClassification(const TaskModel &, const RunOptions &);
std::unique_ptr<Task> createTagging(const TaskModel &, const RunOptions &);
std::unique_ptr<Task> createLanguageModelling(const TaskModel &, const RunOptions &);
std::unique_ptr<Task> createEmbedding(const TaskModel &, const RunOptions &);
std::unique_ptr<Task> createSparseEmbedding(const TaskModel &, const RunOptions &);
std::unique_ptr<Task> createMultiVector(const TaskModel &, const RunOptions &);
std::unique_ptr<Task> createImageEmbedding(const TaskModel &, const RunOptions &);
std::unique_ptr<Task> createSpeechRecognition(const TaskModel &, const RunOptions &);

} // namespace kiln
