// Feature extraction: an embedding for each text. The validation set's columns choose how it is
// evaluated: by the correlation of pairs' cosines with their scores, by the distance from a
// teacher's vectors, or as a retriever.
#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/PreparedSet.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/Statistics.h"
#include "runtime/tasks/Task.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"
#include "runtime/tasks/embedding/Retrieval.h"
#include "runtime/tasks/embedding/TextPool.h"
#include "runtime/tasks/embedding/TupleSet.h"
#include "runtime/tasks/embedding/VectorShape.h"

#include <cmath>
#include <numeric>

namespace kiln {
namespace {

double cosineOf(Outputs pair) {
  std::ranges::for_each(pair, requireFinite);
  return cosine(pair[0], pair[1]);
}

class SimilaritySet final : public PreparedSet {
public:
  void addPair(std::string id, std::vector<Sequence> pair, double score) {
    add(std::move(id), {std::move(pair), [](Outputs outputs) {
                          return R"("cosine": )" + realJson(cosineOf(outputs));
                        }});
    scores.push_back(score);
    cosines.emplace_back();
  }

  std::vector<Metric> metrics() const override {
    return {{"pearson", pearsonCorrelation(cosines, scores)},
            {"spearmanr", spearmanCorrelation(cosines, scores)}};
  }
  std::vector<std::string> metricNames() const override { return {"pearson", "spearmanr"}; }

private:
  void observe(size_t example, Outputs outputs) override { cosines[example] = cosineOf(outputs); }

  std::vector<double> scores, cosines;
};

class DistillationSet final : public PreparedSet {
public:
  void addTexts(std::string id, std::vector<Sequence> texts, std::vector<float> teacher) {
    add(std::move(id), {std::move(texts), [this, example = size()](Outputs) {
                          return R"("mse": )" + realJson(errors[example]);
                        }});
    teachers.push_back(std::move(teacher));
    errors.emplace_back();
  }

  std::vector<Metric> metrics() const override {
    return {{"mse", std::reduce(errors.begin(), errors.end()) / static_cast<double>(size())}};
  }
  std::vector<std::string> metricNames() const override { return {"mse"}; }

private:
  void observe(size_t example, Outputs outputs) override {
    const std::vector<float> &teacher = teachers[example];
    double squares = 0;
    for (const std::vector<float> &embedding : outputs) {
      requireFinite(embedding);
      for (size_t i = 0; i < teacher.size(); ++i)
        squares += std::pow(embedding[i] - teacher[i], 2);
    }
    errors[example] = squares / static_cast<double>(outputs.size() * teacher.size());
  }

  std::vector<std::vector<float>> teachers;
  std::vector<double> errors;
};

class TextEmbedding final : public Task {
public:
  TextEmbedding(const TaskModel &model, const RunOptions &options)
      : model(model), options(options), encoder(model), prompt(choosePrompt(model, options)),
        isPooled(model.forward().isPooled() && !options.wantsTokenEmbeddings),
        width(options.wantsTokenEmbeddings ? model.hiddenSize() : model.forward().outputWidth()),
        defaultDimensions(chooseDimensions(model, options, width)) {}

  Request prepare(const nlohmann::json &row, std::string_view) override {
    rejectFields(row, {"max_active_dims"}, "dense embeddings");
    std::string ownPrompt = promptOfRow(row, model, prompt);
    Sequence sequence = encoder.encodeRow(row, ownPrompt, lengthOfRow(row, model, options));
    if (isPooled)
      excludePrompt(sequence, ownPrompt);
    std::optional<bool> normalizes = switchOf(row, "normalize");
    bool isUnit = model.description().embedding->normalizes && !options.wantsTokenEmbeddings;
    sequence.wantsUnnormalized = isUnit && normalizes == false;
    if (sequence.wantsUnnormalized &&
        !model.forward().hasPart(pef::PortRole::UnnormalizedEmbedding))
      throw badInput("`normalize` is false, but this artifact gives only unit vectors; compile it "
                     "again with --inference");
    size_t dimensions = checkDimensions(countOf(row, "dimensions"), width, "`dimensions`")
                            .value_or(defaultDimensions);
    VectorShape shape{width, dimensions, normalizes == true && (!isUnit || dimensions < width)};
    return {{std::move(sequence)},
            [this, shape](Outputs outputs) {
              std::vector<float> vectors = shape.apply(outputs.front());
              return R"("embedding": )" +
                     (isPooled ? floatsJson(vectors) : matrixJson(vectors, shape.dimensions));
            },
            [shape](Outputs outputs) { return shape.apply(outputs.front()); }};
  }

  std::optional<size_t> embeddingSize() const override {
    return isPooled ? std::optional(defaultDimensions) : std::nullopt;
  }

  void run(TaskModel &loaded, const JobSource &source, const UrgentJobs &urgent) override {
    (options.wantsTokenEmbeddings ? loaded.hiddenStates() : loaded.forward()).run(source, urgent);
  }

  void endRows(std::string_view source) override { encoder.reportTruncation(source); }

  std::unique_ptr<DataSet> read(const DataSource &source, bool labelled,
                                BadExamples &bad) override {
    if (!labelled)
      return prepareTexts(*this, source, bad);
    if (!model.forward().isPooled())
      throw badInput("--do_eval compares pooled embeddings, but the artifact was compiled with "
                     "--pooling none");
    if (defaultDimensions < width)
      throw badInput("--do_eval compares whole embeddings, but --dimensions or the model's "
                     "truncate_dim cuts them to {}; give --dimensions {}",
                     defaultDimensions, width);
    LabelledTexts data = readTextTuples(source, bad);
    const LabelledText &first = data.examples.front();
    if (!first.pair && !first.hasLabelList)
      throw badInput("--do_eval compares the pooled embeddings of two texts, but {} has one column "
                     "of text",
                     source.describe());
    std::unique_ptr<DataSet> set = !first.hasLabel()
                                       ? makeRetrievalSet(
                                             data, [&](auto &text) { return encode(text); }, bad)
                                   : first.labels.size() > 1 ? readTeacherVectors(data, bad)
                                                             : readScoredPairs(data, bad);
    endRows(source.describe());
    return set;
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) override {
    return readTupleSet(source, model, options, encoder, bad);
  }

private:
  std::vector<Sequence> encodeAll(const LabelledText &example) {
    std::vector<Sequence> sequences;
    for (std::string_view text : textsOf(example))
      sequences.push_back(encode(std::string(text)));
    return sequences;
  }

  std::unique_ptr<DataSet> readScoredPairs(const LabelledTexts &data, BadExamples &bad) {
    auto set = std::make_unique<SimilaritySet>();
    for (const LabelledText &text : data.examples)
      bad.passes(text.where, [&] {
        if (textsOf(text).size() != 2)
          throw badInput("a score belongs to two texts, and the example has {}",
                         textsOf(text).size());
        set->addPair(text.id, encodeAll(text), readTargets(text, 1).front());
      });
    return set;
  }

  std::unique_ptr<DataSet> readTeacherVectors(const LabelledTexts &data, BadExamples &bad) {
    auto set = std::make_unique<DistillationSet>();
    for (const LabelledText &text : data.examples)
      bad.passes(text.where, [&] {
        set->addTexts(text.id, encodeAll(text), readTargets(text, model.forward().outputWidth()));
      });
    return set;
  }

  Sequence encode(const std::string &text) {
    Sequence sequence = encoder.encode(prompt + text);
    excludePrompt(sequence, prompt);
    return sequence;
  }

  /// sentence-transformers counts the tokens of the prompt alone, without a final special token.
  void excludePrompt(Sequence &sequence, std::string_view text) const {
    if (text.empty() || !model.description().embedding->excludes_prompt)
      return;
    const Tokenizer &tokenizer = model.tokenizer();
    std::vector<int32_t> ids = sequenceOf(tokenizer.encode(tokenizer.tokenize(text))).ids;
    if (!ids.empty() && tokenizer.decode(std::span(ids).last(1), /*skipSpecial=*/true).empty())
      ids.pop_back();
    if (ids.size() >= sequence.ids.size())
      throw badInput("the model pools only the tokens after the prompt, and there are none");
    sequence.unpooled = ids.size();
  }

  const TaskModel &model;
  const RunOptions &options;
  TextEncoder encoder;
  std::string prompt;
  bool isPooled;
  size_t width, defaultDimensions;
};

} // namespace

std::unique_ptr<Task> createEmbedding(const TaskModel &model, const RunOptions &options) {
  if (!model.program().model->embedding)
    throw badInput("the artifact has no pooling settings; compile it again");
  return std::make_unique<TextEmbedding>(model, options);
}

} // namespace kiln
