// What a task adds to the runtime: how an input becomes sequences, and their outputs an answer.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/engine/Job.h"
#include "runtime/io/data/DataSource.h"
#include "runtime/io/data/TrainingLabels.h"
#include "runtime/tasks/RunOptions.h"

#include <nlohmann/json_fwd.hpp>

#include <memory>

namespace kiln {

class BadExamples;
class TaskModel;

struct Request {
  std::vector<Sequence> sequences;
  /// The members of the output line's JSON object, without braces and `id`.
  std::function<std::string(Outputs)> answer;
};

struct Metric {
  std::string name;
  double value;
};

/// The examples of a file, which remember their answers.
class DataSet {
public:
  virtual ~DataSet() = default;

  virtual size_t size() const = 0;
  /// As JSON.
  virtual std::string idOf(size_t example) const = 0;
  /// `where` names the example in warnings. Throws a BadInput for a bad example.
  virtual Request prepare(size_t example, std::string_view where) = 0;

  /// Over the examples that were answered.
  virtual std::vector<Metric> metrics() const = 0;
  /// The names that `metrics` will give once all are answered.
  virtual std::vector<std::string> metricNames() const = 0;
  /// Writes the task's own `eval_*.json` files.
  virtual void writeDetails(const std::filesystem::path &directory) const = 0;
};

class Task {
public:
  virtual ~Task() = default;

  /// Throws if the task answers no rows.
  virtual void requireAnswers() const {}

  /// `where` names the row in warnings. Throws a BadInput for a bad row.
  virtual Request prepare(const nlohmann::json &row, std::string_view where) = 0;

  /// Runs the jobs of the rows that `prepare` took. One call of the model answers most tasks.
  virtual void run(TaskModel &model, const JobSource &source);

  /// Warns of what befell the rows since the last call, such as truncation. `source` names them.
  virtual void endRows(std::string_view /*source*/) {}

  /// The names of the files in --data_dir, or nothing if the task has none.
  virtual std::string_view trainFile() const { return ""; }
  virtual std::string_view validationFile() const { return ""; }

  /// Whether a validation set that is held out is the file's start, and not a draw. Neighbouring
  /// rows of a corpus, or questions on one context, must stay on one side.
  virtual bool holdsOutFirstRows() const { return false; }

  /// Throws if the file is meant for another task.
  virtual void checkTrainingData(const DataSource &) const {}

  /// Examples to answer.
  virtual std::unique_ptr<DataSet> read(const DataSource &source, bool labelled,
                                        BadExamples &bad) = 0;

  /// Examples for a loss, each of them checked.
  virtual std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) = 0;

  /// Whether evaluation measures the loss of `readExamples`, and not the answers to `read`.
  virtual bool isJudgedByLoss() const { return false; }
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
std::unique_ptr<Task> createSpeechRecognition(const TaskModel &, const RunOptions &);

} // namespace kiln
