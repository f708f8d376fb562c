// A row of the table is either one question or a SQuAD article with many.
#include "runtime/io/data/Questions.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/ColumnSelection.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/tokenizer/Utf8.h"

#include <cmath>
#include <unordered_set>

namespace kiln {
namespace {

GoldAnswer toGoldAnswer(const Json &text, const Json &start) {
  if (!text.is_string())
    throw badInput("an answer's text must be a string, not {}", text.type_name());
  // Annotation tools write the offset as "12", and pandas as 12.0.
  std::optional<double> offset = start.is_number()   ? start.get<double>()
                                 : start.is_string() ? parseNumber(start.get<std::string>())
                                                     : std::nullopt;
  if (!offset || *offset < 0 || *offset != std::trunc(*offset))
    return {text};
  return {text, static_cast<uint64_t>(std::min<double>(*offset, maxDataFileBytes))};
}

/// SQuAD uses a list of objects. `datasets` uses an object of lists, which may be flattened.
std::vector<GoldAnswer> goldAnswersOf(const Json &row) {
  std::vector<GoldAnswer> answers;
  bool flattened = row.contains("answers.text");
  const Json &holder = flattened ? row : fieldOf(row, "answers");
  if (holder.is_string() && Json::accept(holder.get<std::string>()))
    return goldAnswersOf({{"answers", parseJson(holder.get<std::string>(), "answers")}});
  if (holder.is_array()) {
    for (const Json &answer : holder) {
      const Json &text = fieldOf(answer, "text");
      answers.push_back(toGoldAnswer(text, answer.value("answer_start", Json())));
    }
    return answers;
  }
  if (!holder.is_object())
    throw badInput("the field 'answers' must be an object or an array, not {}", holder.type_name());
  const Json &texts = listOf(holder, flattened ? "answers.text" : "text");
  Json starts = holder.value(flattened ? "answers.answer_start" : "answer_start", Json::array());
  if (!starts.is_array() || (!starts.empty() && starts.size() != texts.size()))
    throw badInput("'answer_start' must be an array with an entry for each answer's text");
  for (size_t i = 0; i < texts.size(); ++i)
    answers.push_back(toGoldAnswer(texts[i], starts[i]));
  return answers;
}

void checkOffset(const GoldAnswer &answer, std::string_view context) {
  auto quote = [](std::string_view text) { return quoteJson(sliceCodePoints(text, 0, 80)); };
  if (isBlank(answer.text))
    throw badInput("an answer's text is empty");
  if (!answer.start)
    throw badInput("the answer {} needs an answer_start that is a whole number, 0 or more",
                   quote(answer.text));
  size_t start = std::min<uint64_t>(*answer.start, context.size());
  std::string_view found = sliceCodePoints(context, start, start + countCodePoints(answer.text));
  if (found != answer.text)
    throw badInput("the answer {} is not at its offset: answer_start is {}, where the context has "
                   "{} (offsets count code points)",
                   quote(answer.text), *answer.start, found.empty() ? "ended" : quote(found));
}

class QuestionReader {
public:
  QuestionReader(GoldAnswers gold, AnswerOffsets offsets, uint64_t limit, BadExamples &bad)
      : gold(gold), offsets(offsets), limit(limit), bad(bad) {}

  void read(Table &table, const DataOptions &options) {
    const Columns &columns = table.columns();
    if (options.textColumns.size() == 1)
      throw badInput("--text_column_names takes two columns here: the question and the context");
    std::vector<std::pair<std::string, std::string>> fields;
    auto add = [&](const char *field, const std::optional<std::string> &column) {
      if (column)
        fields.emplace_back(field, *column);
    };
    std::vector<std::string> named = requireNamedColumns(columns, options);
    add("question", named.empty() ? columns.find({"question"}) : named.front());
    add("context", named.empty() ? columns.find({"context"}) : named.back());
    for (const char *field : {"answers", "answers.text", "answers.answer_start"})
      add(field, gold == GoldAnswers::Ignored ? std::nullopt : columns.find({field}));
    fields.empty() || columns.find({"paragraphs"}) ? table.useAll() : table.useFields(fields);

    while (!isFull()) {
      std::optional<TableRow> row = table.next();
      if (!row)
        break;
      std::string where = table.placeOf(row->line);
      if (!row->error.empty()) {
        bad.report(where, row->error);
        continue;
      }
      for (const auto &[field, column] : fields)
        if (field != column && !row->at(column).is_null())
          row->cells[field] = Json(row->at(column));
      if (std::string id = table.idOf(*row); !id.empty())
        row->cells["id"] = Json::parse(id);
      readEntry(row->cells, where);
    }
  }

  std::vector<Question> questions;

private:
  bool isFull() const { return questions.size() >= limit; }

  /// An article of SQuAD, or a flat row.
  void readEntry(const Json &entry, const std::string &where) {
    if (!entry.contains("paragraphs"))
      return readQuestion(entry, nullptr, where);
    if (!bad.passes(where, [&] { listOf(entry, "paragraphs"); }))
      return;
    const Json &paragraphs = entry["paragraphs"];
    for (size_t i = 0; i < paragraphs.size() && !isFull(); ++i)
      readParagraph(paragraphs[i], fmt::format("{}.paragraphs[{}]", where, i));
  }

  void readParagraph(const Json &paragraph, const std::string &where) {
    std::shared_ptr<const std::string> context;
    size_t count = 0;
    bad.passes(where, [&] {
      context = std::make_shared<std::string>(textOf(paragraph, "context"));
      count = listOf(paragraph, "qas").size();
    });
    for (size_t i = 0; i < count && !isFull(); ++i)
      readQuestion(paragraph["qas"][i], context, fmt::format("{}.qas[{}]", where, i));
  }

  void readQuestion(const Json &row, const std::shared_ptr<const std::string> &context,
                    std::string where) {
    Json id = row.contains("id") ? row["id"] : Json(rowsSeen);
    ++rowsSeen;
    Question example{id.is_string() ? id.get<std::string>() : id.dump(), id.is_number()};
    if (row.contains("id"))
      where += fmt::format(" (id '{:.80}')", example.id);
    bad.passes(where, [&] {
      if (!id.is_string() && !id.is_number())
        throw badInput("the field 'id' must be a string or a number, not {}", id.type_name());
      example.question = textOf(row, "question");
      example.context = context ? context : std::make_shared<std::string>(textOf(row, "context"));
      if (gold != GoldAnswers::Ignored)
        example.answers = goldAnswersOf(row);
      if (gold == GoldAnswers::AtLeastOne && example.answers.empty())
        throw badInput("the question has no answer, which only --task_name squad_v2 and "
                       "--version_2_with_negative allow");
      if (offsets == AnswerOffsets::Checked)
        for (const GoldAnswer &answer : example.answers)
          checkOffset(answer, *example.context);
      if (!ids.insert(example.id).second)
        throw badInput("an earlier example has the same id");
      questions.push_back(std::move(example));
    });
  }

  GoldAnswers gold;
  AnswerOffsets offsets;
  uint64_t limit, rowsSeen = 0;
  BadExamples &bad;
  std::unordered_set<std::string> ids;
};

} // namespace

std::vector<Question> readQuestions(const DataSource &source, GoldAnswers gold, BadExamples &bad,
                                    AnswerOffsets offsets) {
  uint64_t limit = source.limit.value_or(UINT64_MAX);
  QuestionReader reader(gold, offsets, source.isWholeFile() ? limit : UINT64_MAX, bad);
  Table table(source);
  reader.read(table, source.options);
  std::vector<Question> questions = std::move(reader.questions);
  source.select(questions);
  questions.resize(std::min<uint64_t>(questions.size(), limit));
  if (questions.empty())
    throw badInput("{} holds no usable question", source.describe());
  return questions;
}

} // namespace kiln
