// Extractive question answering, with or without "no answer". Turns a question and its context into
// windows, and their logits into answers and result files.
#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/tokenizer/Utf8.h"
#include "runtime/tasks/Task.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/qa/SpanChoice.h"
#include "runtime/tasks/qa/SquadMetrics.h"
#include "runtime/tasks/qa/Windows.h"

#include <utility>

namespace kiln {
namespace {

std::string_view textOfSpan(const Span &span, std::string_view context) {
  return sliceCodePoints(context, span.begin, span.end);
}

std::string fieldsOfSpan(const Span &span, std::string_view context) {
  return fmt::format(R"("answer": {}, "score": {}, "start": {}, "end": {})",
                     quoteJson(textOfSpan(span, context)), realJson(span.probability), span.begin,
                     span.end);
}

class QuestionAnswering final : public Task {
public:
  QuestionAnswering(const TaskModel &model, const RunOptions &run)
      : model(model), options(run.answers), pipeline(run.pipeline), topK(run.topK.value_or(0)) {
    options.version2WithNegative |= !pipeline.isOn && model.program().model->task == "squad_v2";
    if (options.nBestSize == 0 || options.maxAnswerLength == 0 || run.topK == 0U)
      throw badInput("--n_best_size, --max_answer_length and --top_k must be at least 1");
    if (topK > options.nBestSize)
      throw badInput("--top_k {} asks for more than the {} best; add --n_best_size {}", topK,
                     options.nBestSize, topK);
    uint32_t length = model.maxSeqLength(), overhead = model.tokenizer().numSpecialTokensPair();
    if (length < overhead + 2)
      throw badInput("--max_seq_length {} leaves no room for a question and a context; give at "
                     "least {}",
                     length, overhead + 2);
    if (options.docStride >= length - overhead && options.docStride != AnswerOptions().docStride)
      throw badInput("--doc_stride {} leaves windows of {} tokens no room to advance; give less "
                     "than {}",
                     options.docStride, length, length - overhead);
  }

  Request prepare(const nlohmann::json &row, std::string_view where) override {
    const std::string &question = textOf(row, "question");
    return makeRequest(question, std::make_shared<std::string>(textOf(row, "context")), where,
                       nullptr);
  }

  bool holdsOutFirstRows() const override { return true; }

  std::string_view trainFile() const override {
    return allowsNoAnswer() ? "train-v2.0.json" : "train-v1.1.json";
  }

  std::string_view validationFile() const override {
    return allowsNoAnswer() ? "dev-v2.0.json" : "dev-v1.1.json";
  }

  std::unique_ptr<DataSet> read(const DataSource &source, bool labelled, BadExamples &bad) override;

  std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) override {
    auto set = std::make_unique<AnswerWindows>();
    for (Question &question : readQuestions(source, goldAnswers(), bad, AnswerOffsets::Checked)) {
      std::string where =
          fmt::format("{}: id {:.80}", source.file.string(), quoteJson(question.id));
      bad.passes(where, [&] {
        Windows windows = cut(question.question, question.context, where);
        for (size_t index = 0; index < windows.size(); ++index)
          model.feed().check(sequenceOf(windows[index].encoding));
        set->add(std::move(windows), std::move(question.answers));
      });
    }
    if (set->size() == 0)
      throw badInput("{} holds no usable question", source.describe());
    return set;
  }

  bool allowsNoAnswer() const { return options.version2WithNegative; }

  /// The chosen spans are also stored in `kept`, unless that is null.
  Request makeRequest(std::string_view question, std::shared_ptr<const std::string> context,
                      std::string_view where, std::optional<SpanChoice> *kept) {
    Windows windows = cut(question, context, where);
    Request request;
    std::vector<Window> list;
    for (size_t index = 0; index < windows.size(); ++index)
      model.feed().check(
          request.sequences.emplace_back(sequenceOf(list.emplace_back(windows[index]).encoding)));
    request.answer = [this, kept, context = std::move(context),
                      list = std::move(list)](Outputs logits) {
      SpanChoice choice = pipeline.isOn ? choosePipelineSpans(list, logits, *context, options,
                                                              pipeline.alignToWords)
                                        : chooseSpans(list, logits, options);
      if (kept)
        *kept = choice;
      return fieldsOf(choice, *context);
    };
    return request;
  }

private:
  /// Consecutive questions often share a context, which is then tokenized only once.
  ContextTokens tokensOf(const std::shared_ptr<const std::string> &context,
                         std::string_view question) {
    std::unique_lock lock(lastMutex);
    if (context != lastContext && (!lastContext || *context != *lastContext)) {
      lock.unlock();
      ContextTokens tokens = tokenizeContext(model.tokenizer(), question, *context,
                                             model.maxSeqLength(), options.docStride);
      lock.lock();
      lastTokens = std::move(tokens);
    }
    lastContext = context;
    return lastTokens;
  }

  Windows cut(std::string_view question, const std::shared_ptr<const std::string> &context,
              std::string_view where) {
    uint32_t length = model.maxSeqLength();
    Windows windows(model.tokenizer(), question, tokensOf(context, question), length,
                    options.docStride);
    constexpr uint64_t maxWarnings = 10;
    if (windows.droppedQuestionTokens() > 0 && ++truncatedQuestions <= maxWarnings)
      warn(fmt::format("{}: the question is too long for a window of {} tokens, so its {} {} "
                       "tokens are truncated",
                       where, length,
                       model.tokenizer().truncationSide() == Side::Right ? "last" : "first",
                       windows.droppedQuestionTokens()));
    return windows;
  }

  GoldAnswers goldAnswers() const {
    return allowsNoAnswer() ? GoldAnswers::PossiblyNone : GoldAnswers::AtLeastOne;
  }

  std::string fieldsOf(const SpanChoice &choice, std::string_view context) const {
    std::string fields = fieldsOfSpan(choice.ranked[choice.chosen], context);
    if (topK == 0)
      return fields;
    fields += R"(, "alternatives": [)";
    for (size_t rank = 0; rank < std::min<size_t>(topK, choice.ranked.size()); ++rank)
      fields +=
          fmt::format("{}{{{}}}", rank ? ", " : "", fieldsOfSpan(choice.ranked[rank], context));
    return fields + "]";
  }

  const TaskModel &model;
  AnswerOptions options;
  PipelineOptions pipeline;
  uint32_t topK;
  std::atomic<uint64_t> truncatedQuestions = 0;
  std::mutex lastMutex;
  std::shared_ptr<const std::string> lastContext;
  ContextTokens lastTokens;
};

class QuestionSet final : public DataSet {
public:
  QuestionSet(QuestionAnswering &task, std::vector<Question> list)
      : task(task), questions(std::move(list)), choices(questions.size()) {}

  size_t size() const override { return questions.size(); }

  std::string idOf(size_t example) const override {
    const Question &question = questions[example];
    return question.idIsNumber ? question.id : quoteJson(question.id);
  }

  Request prepare(size_t example, std::string_view where) override {
    const Question &question = questions[example];
    return markTruncation(
        task.makeRequest(question.question, question.context, where, &choices[example]));
  }

  std::vector<Metric> metrics() const override {
    std::vector<PredictedAnswer> predictions;
    for (size_t i = 0; i < size(); ++i)
      if (choices[i])
        predictions.push_back({answerTo(i), questions[i].answers, choices[i]->nullOdds});
    return task.allowsNoAnswer() ? squadV2Metrics(predictions) : squadMetrics(predictions);
  }

  std::vector<std::string> metricNames() const override {
    std::vector<PredictedAnswer> blanks;
    blanks.reserve(size());
    for (size_t i = 0; i < size(); ++i)
      blanks.push_back({"", questions[i].answers, 0});
    std::vector<std::string> names;
    for (const Metric &metric :
         task.allowsNoAnswer() ? squadV2Metrics(blanks) : squadMetrics(blanks))
      names.push_back(metric.name);
    return names;
  }

  void writeDetails(const std::filesystem::path &directory) const override {
    writeAnswers(directory, "eval");
  }

  void writePredictions(const std::filesystem::path &directory, std::string_view) const override {
    writeAnswers(directory, "predict");
  }

private:
  void writeAnswers(const std::filesystem::path &directory, const std::string &prefix) const {
    writeById(directory / (prefix + "_predictions.json"),
              [&](size_t i) { return quoteJson(answerTo(i)); });
    writeById(directory / (prefix + "_nbest_predictions.json"),
              [&](size_t i) { return rankedSpansOf(i); });
    if (task.allowsNoAnswer())
      writeById(directory / (prefix + "_null_odds.json"),
                [&](size_t i) { return realJson(choices[i]->nullOdds); });
  }

  std::string_view answerTo(size_t example) const {
    return textOfSpan(choices[example]->ranked[choices[example]->chosen],
                      *questions[example].context);
  }

  std::string rankedSpansOf(size_t example) const {
    std::string text;
    for (const Span &span : choices[example]->ranked)
      text += fmt::format(
          R"({}        {{"start_logit": {}, "end_logit": {}, "text": {}, "probability": {}}})",
          text.empty() ? "[\n" : ",\n", realJson(span.startLogit), realJson(span.endLogit),
          quoteJson(textOfSpan(span, *questions[example].context)), realJson(span.probability));
    return text + "\n    ]";
  }

  void writeById(const std::filesystem::path &path,
                 const std::function<std::string(size_t)> &valueOf) const {
    AtomicFile file(path);
    const char *separator = "{";
    for (size_t i = 0; i < size(); ++i)
      if (choices[i])
        file.write(fmt::format("{}\n    {}: {}", std::exchange(separator, ","),
                               quoteJson(questions[i].id), valueOf(i)));
    file.write("\n}\n");
    file.commit();
  }

  QuestionAnswering &task;
  std::vector<Question> questions;
  std::vector<std::optional<SpanChoice>> choices;
};

std::unique_ptr<DataSet> QuestionAnswering::read(const DataSource &source, bool labelled,
                                                 BadExamples &bad) {
  // The training and validation parts of a file line up only if both skip the same bad examples.
  AnswerOffsets offsets = source.isWholeFile() ? AnswerOffsets::Ignored : AnswerOffsets::Checked;
  return std::make_unique<QuestionSet>(
      *this, readQuestions(source, labelled ? goldAnswers() : GoldAnswers::Ignored, bad, offsets));
}

} // namespace

std::unique_ptr<Task> createQuestionAnswering(const TaskModel &model, const RunOptions &options) {
  return std::make_unique<QuestionAnswering>(model, options);
}

} // namespace kiln
