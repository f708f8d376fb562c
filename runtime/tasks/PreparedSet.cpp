// Keeps the requests of a data set, and their latest answers.
#include "runtime/tasks/PreparedSet.h"

#include "runtime/base/Json.h"
#include "runtime/base/OutputFile.h"
#include "runtime/io/data/RowTracker.h"

namespace kiln {

void PreparedSet::add(std::string id, Request request) {
  ids.push_back(std::move(id));
  answers.emplace_back();
  requests.push_back(markTruncation(std::move(request)));
}

Request PreparedSet::prepare(size_t example, std::string_view) {
  return {requests[example].sequences, [this, example](Outputs outputs) {
            observe(example, outputs);
            return answers[example] = requests[example].answer(outputs);
          }};
}

void PreparedSet::writeDetails(const std::filesystem::path &directory) const {
  std::string text;
  for (size_t i = 0; i < size(); ++i)
    text += fmt::format("{}\n    {}", i > 0 ? "," : "[", replyLine(ids[i], answers[i]));
  writeFile(directory / "eval_predictions.json", text + "\n]\n");
}

std::unique_ptr<DataSet> prepareTexts(Task &task, const DataSource &source, BadExamples &bad,
                                      std::unique_ptr<PreparedSet> set) {
  for (LabelledText &text : readLabelledTexts(source, /*labelled=*/false, bad).examples) {
    Json row = {{"text", std::move(text.text)}, {"text_pair", text.pair.value_or("")}};
    bad.passes(text.where, [&] { set->add(text.id, task.prepare(row, text.where)); });
  }
  task.endRows(source.describe());
  return set;
}

} // namespace kiln
