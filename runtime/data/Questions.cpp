// Tells the layouts of a question file apart, and checks each example.
#include "runtime/data/Questions.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/data/Row.h"
#include "runtime/text/Utf8.h"

#include <unordered_set>

namespace kiln {
namespace {

GoldAnswer toGoldAnswer(const Json &text, const Json &start) {
  if (!text.is_string())
    throw badInput("an answer's text must be a string, not {}", text.type_name());
  if (!start.is_number_unsigned())
    return {text};
  return {text, start.get<uint64_t>()};
}

/// SQuAD has a list of objects, and `datasets` an object of lists, whose names may be flattened.
std::vector<GoldAnswer> goldAnswersOf(const Json &row) {
  std::vector<GoldAnswer> answers;
  bool flattened = row.contains("answers.text");
  const Json &holder = flattened ? row : fieldOf(row, "answers");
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
  QuestionReader(std::string file, GoldAnswers gold, AnswerOffsets offsets, uint64_t limit,
                 BadExamples &bad)
      : file(std::move(file)), gold(gold), offsets(offsets), limit(limit), bad(bad) {}

  void readLines(std::string_view text) {
    forEachLine(text, [&](const Line &line) {
      std::string where = fmt::format("{}:{}", file, line.number);
      if (Json row; !isBlank(line.text) && bad.passes(where, [&] { row = parseRow(line); }))
        readEntry(row, where);
      return !isFull();
    });
  }

  void readDocument(const Json &document) {
    bool wrapped = document.is_object() && document.contains("data");
    const Json &entries = wrapped ? document["data"] : document;
    if (!entries.is_array())
      return readEntry(entries, file);
    for (size_t i = 0; i < entries.size() && !isFull(); ++i)
      readEntry(entries[i], fmt::format("{}: {}[{}]", file, wrapped ? "data" : "", i));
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

  std::string file;
  GoldAnswers gold;
  AnswerOffsets offsets;
  uint64_t limit, rowsSeen = 0;
  BadExamples &bad;
  std::unordered_set<std::string> ids;
};

} // namespace

std::vector<Question> readQuestions(const DataSource &source, GoldAnswers gold, BadExamples &bad,
                                    AnswerOffsets offsets) {
  const std::filesystem::path &path = source.file;
  if (path.extension() == ".csv" || path.extension() == ".tsv")
    throw badInput("'{}' is a table, but questions come as JSON or JSON Lines", path.string());
  std::string text = readDataFile(path);

  uint64_t limit = source.limit.value_or(UINT64_MAX);
  QuestionReader reader(path.string(), gold, offsets, source.isWholeFile() ? limit : UINT64_MAX,
                        bad);
  if (isJsonLines(text))
    reader.readLines(text);
  else if (!isBlank(text))
    reader.readDocument(parseJson(text, path.string()));
  std::vector<Question> questions = std::move(reader.questions);
  source.select(questions);
  questions.resize(std::min<uint64_t>(questions.size(), limit));
  if (questions.empty())
    throw badInput("{} holds no usable question", source.describe());
  return questions;
}

} // namespace kiln
