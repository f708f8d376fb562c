// Tells the layouts of a question file apart, and checks each example.
#include "runtime/data/Questions.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/Json.h"
#include "runtime/data/Row.h"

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

/// Several lines, of which the first or the last is an object by itself.
bool isJsonLines(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t\n") + 1);
  text.remove_prefix(std::min(text.find_first_not_of(" \t\n"), text.size()));
  if (text.find('\n') == std::string_view::npos)
    return false;
  auto isObject = [](std::string_view line) { return line.starts_with('{') && Json::accept(line); };
  return isObject(text.substr(0, text.find('\n'))) || isObject(text.substr(text.rfind('\n') + 1));
}

class QuestionReader {
public:
  QuestionReader(std::string file, GoldAnswers gold, uint64_t limit, BadExamples &bad)
      : file(std::move(file)), gold(gold), limit(limit), bad(bad) {}

  void readLines(std::string_view text) {
    for (uint64_t number = 1; !text.empty() && !isFull(); ++number) {
      std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      if (line.find_first_not_of(" \t") == std::string_view::npos)
        continue;
      std::string where = fmt::format("{}:{}", file, number);
      if (Json row; passes(where, [&] { row = parseRow({number, std::string(line)}); }))
        readEntry(row, where);
    }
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

  /// Whether `check` passes. What it throws is reported as a bad example.
  bool passes(const std::string &where, const std::function<void()> &check) {
    try {
      check();
      return true;
    } catch (const Error &error) {
      bad.report(where, error.what());
      return false;
    }
  }

  /// An article of SQuAD, or a flat row.
  void readEntry(const Json &entry, const std::string &where) {
    if (!entry.contains("paragraphs"))
      return readQuestion(entry, nullptr, where);
    if (!passes(where, [&] { listOf(entry, "paragraphs"); }))
      return;
    const Json &paragraphs = entry["paragraphs"];
    for (size_t i = 0; i < paragraphs.size() && !isFull(); ++i)
      readParagraph(paragraphs[i], fmt::format("{}.paragraphs[{}]", where, i));
  }

  void readParagraph(const Json &paragraph, const std::string &where) {
    std::shared_ptr<const std::string> context;
    size_t count = 0;
    passes(where, [&] {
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
    passes(where, [&] {
      if (!id.is_string() && !id.is_number())
        throw badInput("the field 'id' must be a string or a number, not {}", id.type_name());
      example.question = textOf(row, "question");
      example.context = context ? context : std::make_shared<std::string>(textOf(row, "context"));
      if (gold != GoldAnswers::Ignored)
        example.answers = goldAnswersOf(row);
      if (gold == GoldAnswers::AtLeastOne && example.answers.empty())
        throw badInput("the question has no answer, which only --task_name squad_v2 and "
                       "--version_2_with_negative allow");
      if (!ids.insert(example.id).second)
        throw badInput("an earlier example has the same id");
      questions.push_back(std::move(example));
    });
  }

  std::string file;
  GoldAnswers gold;
  uint64_t limit, rowsSeen = 0;
  BadExamples &bad;
  std::unordered_set<std::string> ids;
};

} // namespace

std::vector<Question> readQuestions(const std::filesystem::path &path, GoldAnswers gold,
                                    std::optional<uint64_t> limit, BadExamples &bad) {
  if (path.extension() == ".csv" || path.extension() == ".tsv")
    throw badInput("'{}' is a table, but questions come as JSON or JSON Lines", path.string());
  std::string text;
  TextDecoder decoder(path.string());
  decoder.decode(readFile(path, "data file", maxQuestionFileBytes), text);
  decoder.decode("", text);

  QuestionReader reader(path.string(), gold, limit.value_or(UINT64_MAX), bad);
  if (isJsonLines(text))
    reader.readLines(text);
  else if (text.find_first_not_of(" \t\n") != std::string::npos)
    reader.readDocument(parseJson(text, path.string()));
  if (reader.questions.empty())
    throw badInput("'{}' holds no usable question", path.string());
  return std::move(reader.questions);
}

} // namespace kiln
