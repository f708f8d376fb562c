// The artifact's own task turns rows into sequences, as it will when it runs.
#include "compiler/calibration/Sample.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/InputRows.h"
#include "runtime/tasks/Task.h"

namespace kiln {

std::vector<Sequence> readSample(Trial &trial, const std::filesystem::path &file) {
  // A small sample suffices, because outliers appear in every sequence. Each trial runs all of it.
  constexpr size_t enoughTokens = 4096, maxRows = 1024;
  TaskKind kind = findTask(trial.getModel().program().model->task);
  std::unique_ptr<Task> task = kind.create(trial.getModel(), trial.getRunOptions());
  std::unique_ptr<InputRows> rows = InputRows::open(file, kind.input, trial.getRunOptions().data);

  std::vector<Sequence> sample;
  for (size_t count = 0, tokens = 0; count < maxRows && tokens < enoughTokens; ++count) {
    std::optional<InputRow> row = rows->next(/*wait=*/true);
    if (!row)
      break;
    std::string where = rows->placeOf(row->line);
    try {
      if (!row->error.empty())
        throw badInput("{}", row->error);
      for (Sequence &sequence : task->prepare(row->fields, where).sequences) {
        tokens += sequence.ids.size();
        sample.push_back(std::move(sequence));
      }
    } catch (const Error &error) {
      throw badInput("{}: {}", where, error.what());
    }
  }
  if (sample.empty())
    throw badInput("--calibration_file '{}' holds nothing to calibrate on. It needs rows as `kiln "
                   "run --input` takes them, and a model without a decoder",
                   file.string());
  return sample;
}

std::vector<Sequence> makeStockSample(Trial &trial) {
  constexpr std::pair<const char *, const char *> passages[] = {
      {"When did the bridge open?",
       "The bridge opened in May 1932, after six years of work, and carried 11,000 cars a day."},
      {"What was wrong with the film?",
       "A dull, shapeless film that wastes a fine cast on jokes nobody would tell twice."},
      {"How was the soup?", "The soup was wonderful, the staff were kind, and we will be back!"},
      {"Where do the geese spend the winter?",
       "The geese breed in Iceland and spend the winter on the marshes of western Scotland."},
      {"Why did the shares fall?",
       "Shares fell by 4.5% on Tuesday because the company had warned of lower profits."},
      {"What does the enzyme need?",
       "The enzyme needs zinc to work, and stops at temperatures above sixty degrees."},
      {"Who scored?", "The goalkeeper, of all people, scored in the last minute against Lisbon."},
      {"What failed?", "my parcel never came and the tracking page just shows an error, pls help"},
  };
  TaskKind kind = findTask(trial.getModel().program().model->task);
  if (kind.input != InputKind::Questions && !holdsTexts(kind.input))
    return {};
  std::vector<Sequence> sample;
  try {
    std::unique_ptr<Task> task = kind.create(trial.getModel(), trial.getRunOptions());
    for (auto [question, text] : passages) {
      Json row{{"text", text}, {"question", question}, {"context", text}};
      for (Sequence &sequence : task->prepare(row, "the stock sample").sequences)
        sample.push_back(std::move(sequence));
    }
  } catch (const Error &) {
    // The task cannot use plain sentences. For example, fill-mask needs a mask token.
    return {};
  }
  return sample;
}

} // namespace kiln
