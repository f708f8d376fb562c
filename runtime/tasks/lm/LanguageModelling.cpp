// Masked and causal language models, which are trained and evaluated on a corpus. Checks the corpus
// flags against the model, and turns the corpus into labelled blocks.
#include "runtime/base/Error.h"
#include "runtime/io/data/Corpus.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/data/TaskInference.h"
#include "runtime/pef/CompileCommand.h"
#include "runtime/tasks/PreparedSet.h"
#include "runtime/tasks/Task.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"
#include "runtime/tasks/lm/Blocks.h"
#include "runtime/tasks/lm/MaskFilling.h"

namespace kiln {
namespace {

class LanguageModelling final : public Task {
public:
  LanguageModelling(const TaskModel &model, const RunOptions &run)
      : model(model), tokenizer(model.tokenizer()), compiled(*model.program().model),
        options(run.corpus), length(options.blockSize.value_or(model.maxSeqLength())),
        encoder(model), filler(model, run), run(run) {
    if (!run.input.empty() || run.doPredict)
      requireAnswers();
    if (length > model.maxSeqLength())
      throw badInput("--block_size is {}, but a sequence has at most {} tokens; lower it, or "
                     "compile with a greater --max_seq_length",
                     length, model.maxSeqLength());
    if (length <= tokenizer.numSpecialTokensSingle())
      throw badInput("blocks of {} tokens leave no room for text; give at least {}", length,
                     tokenizer.numSpecialTokensSingle() + 1);
    if (tokenizer.vocabularySize() > compiled.vocabulary_size)
      throw badInput("the tokenizer has {} tokens, but the model knows only {}; name the model's "
                     "own with --tokenizer_name",
                     tokenizer.vocabularySize(), compiled.vocabulary_size);
    if (!compiled.shifts_labels)
      masking = chooseMasking();
  }

  Request prepare(const nlohmann::json &row, std::string_view) override {
    const std::string &text = textOf(row, "text");
    return filler.makeRequest(encoder.encode(text, pairOf(row)));
  }

  void endRows(std::string_view source) override { encoder.reportTruncation(source); }

  std::unique_ptr<DataSet> read(const DataSource &source, bool, BadExamples &bad) override {
    return prepareTexts(*this, source, bad);
  }

  bool isEvaluatedByLoss() const override { return true; }
  bool holdsOutFirstRows() const override { return true; }

  void checkTrainingData(const DataSource &source) const override {
    if (!run.taskName.empty() || model.program().sources->overrides_task)
      return;
    if (std::optional<std::string> implied = inferTaskFromLabels(source))
      throw badInput(
          "'{}' has labels for {}, but the artifact is for {}, which would ignore them. To "
          "train on its texts alone, give --task_name {}. To learn its labels, compile with\n  {}",
          source.file.string(), *implied, compiled.task, compiled.task,
          compileCommandWithData(model.program(), run));
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) override {
    auto cut = options.lineByLine ? Blocks::lineByLine : Blocks::concatenate;
    Blocks blocks =
        cut(readCorpus(source, bad), tokenizer, length, source.limit.value_or(UINT64_MAX));
    if (blocks.size() == 0 && options.lineByLine)
      throw badInput("{} holds no text", source.describe());
    if (blocks.size() == 0)
      throw badInput("{} holds too little text for one block of {} tokens; give more text, a lower "
                     "--max_seq_length, or --line_by_line",
                     source.describe(), length);
    return std::make_unique<LabelledBlocks>(std::move(blocks), masking);
  }

  void requireAnswers() const override {
    if (compiled.shifts_labels)
      throw badInput("there is no --input or --do_predict for {}; use --do_eval for the loss, or "
                     "--input_tensors for logits",
                     compiled.task);
    if (!model.feed().listsRows())
      throw badInput("the artifact was compiled by a Kiln without fill-mask inference; compile it "
                     "again with\n  {}",
                     compileCommand(model.program()));
  }

private:
  Masking chooseMasking() const {
    if (options.mlmProbability <= 0 || options.mlmProbability > 1)
      throw badInput("--mlm_probability is {}, but must be above 0 and at most 1",
                     options.mlmProbability);
    std::optional<int32_t> maskId = tokenizer.maskId();
    if (!maskId)
      throw badInput("the tokenizer has no mask token, which fill-mask needs; set `mask_token` in "
                     "its tokenizer_config.json");
    return {options.mlmProbability, *maskId, tokenizer.vocabularySize()};
  }

  const TaskModel &model;
  const Tokenizer &tokenizer;
  const pef::ModelT &compiled;
  CorpusOptions options;
  uint32_t length;
  TextEncoder encoder;
  MaskFiller filler;
  const RunOptions &run;
  std::optional<Masking> masking;
};

} // namespace

std::unique_ptr<Task> createLanguageModelling(const TaskModel &model, const RunOptions &options) {
  return std::make_unique<LanguageModelling>(model, options);
}

} // namespace kiln
