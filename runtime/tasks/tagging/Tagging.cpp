// Token classification: a tag for each word, and the entities that the tags form. Input lines hold
// raw text. Data sets hold words, and each word's tag labels its first token, as in `run_ner.py`.
#include "runtime/base/Error.h"
#include "runtime/io/data/Row.h"
#include "runtime/io/tokenizer/Utf8.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/Task.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/tasks/TextEncoder.h"
#include "runtime/tasks/tagging/Entities.h"
#include "runtime/tasks/tagging/TaggedSet.h"

#include <fmt/ranges.h>

#include <utility>

namespace kiln {
namespace {

Aggregation aggregationNamed(std::string_view name) {
  using enum Aggregation;
  constexpr std::pair<std::string_view, Aggregation> names[] = {
      {"none", None}, {"first", First}, {"average", Average}, {"max", Max}};
  for (auto [spelling, aggregation] : names)
    if (spelling == name)
      return aggregation;
  return Simple;
}

class Tagging final : public Task {
public:
  Tagging(const TaskModel &model, const RunOptions &options)
      : tokenizer(model.tokenizer()), encoder(model), tags(model.classes().names),
        labelSmoothing(model.classes().labelSmoothing),
        aggregation(aggregationNamed(options.aggregationStrategy)),
        ignoredTags(options.pipeline.ignoreLabels) {}

  Request prepare(const nlohmann::json &row, std::string_view) override {
    const std::string &text = textOf(row, "text");
    if (!pairOf(row).empty())
      throw badInput("the row has a text_pair, but entities are found in one text");
    return makeRequest(text, encoder.fit(tokenizer.tokenize(text)));
  }

  void endRows(std::string_view source) override { encoder.reportTruncation(source); }

  std::unique_ptr<DataSet> read(const DataSource &source, bool labelled,
                                BadExamples &bad) override {
    TaggedSentences data = readTaggedSentences(source, labelled, bad);
    LabelIndex index(tags, data.classNames);
    bool takesNames = areUnnamedLabels(tags) && data.classNames.size() == tags.size();
    auto set = std::make_unique<TaggedSet>(takesNames ? data.classNames : tags, labelSmoothing);
    for (const TaggedSentence &sentence : data.examples)
      bad.passes(sentence.where, [&] {
        Encoding encoding = encodeWords(sentence.words);
        std::vector<int32_t> labels = labelTokens(sentence, encoding, index);
        std::string text = fmt::format("{}", fmt::join(sentence.words, " "));
        set->addSentence(sentence.id, makeRequest(text, encoding), std::move(labels));
      });
    endRows(source.describe());
    return set;
  }

  std::unique_ptr<TrainingSet> readExamples(const DataSource &source, BadExamples &bad) override {
    std::vector<Example> examples;
    TaggedSentences data = readTaggedSentences(source, /*labelled=*/true, bad);
    LabelIndex index(tags, data.classNames);
    for (const TaggedSentence &sentence : data.examples)
      bad.passes(sentence.where, [&] {
        Encoding encoding = encodeWords(sentence.words);
        examples.push_back({encoder.check(encoding), labelTokens(sentence, encoding, index)});
      });
    endRows(source.describe());
    if (examples.empty())
      throw badInput("{} holds no usable example", source.describe());
    return std::make_unique<ExampleList>(std::move(examples));
  }

private:
  /// The offsets refer to the words joined by spaces.
  Encoding encodeWords(std::span<const std::string> words) {
    std::vector<uint32_t> starts = {0};
    for (const std::string &word : words)
      starts.push_back(starts.back() + countCodePoints(word) + 1);
    Encoding encoding = encoder.fit(tokenizer.tokenizeWords(words));
    for (Token &token : encoding.tokens) {
      uint32_t start = token.word < 0 ? 0 : starts[token.word];
      token.begin += start;
      token.end += start;
    }
    return encoding;
  }

  static std::vector<int32_t> labelTokens(const TaggedSentence &sentence, const Encoding &encoding,
                                          const LabelIndex &index) {
    std::vector<int32_t> ofWords(sentence.words.size()), labels;
    for (size_t word = 0; word < sentence.tags.size(); ++word)
      ofWords[word] = index.classOf(sentence.tags[word]);
    labels.reserve(encoding.tokens.size());
    for (const Token &token : encoding.tokens)
      labels.push_back(token.word < 0 ? ignoredLabel
                                      : std::exchange(ofWords[token.word], ignoredLabel));
    return labels;
  }

  Request makeRequest(const std::string &text, const Encoding &encoding) const {
    return {{encoder.check(encoding)}, [this, text, tokens = encoding.tokens](Outputs logits) {
              return fieldsOf(findEntities(tokenizer, text, tokens, logits[0], tags, aggregation));
            }};
  }

  std::string fieldsOf(std::vector<Entity> entities) const {
    std::erase_if(entities,
                  [&](auto &entity) { return std::ranges::count(ignoredTags, entity.tag); });
    bool isPerToken = aggregation == Aggregation::None;
    std::vector<std::string> objects;
    objects.reserve(entities.size());
    for (const Entity &entity : entities)
      objects.push_back(fmt::format(
          R"({{"{}": {}, "score": {}, {}"word": {}, "start": {}, "end": {}}})",
          isPerToken ? "entity" : "entity_group", quoteJson(entity.tag), floatJson(entity.score),
          isPerToken ? fmt::format(R"("index": {}, )", entity.index) : "", quoteJson(entity.word),
          entity.begin, entity.end));
    return fmt::format(R"("entities": [{}])", fmt::join(objects, ", "));
  }

  const Tokenizer &tokenizer;
  TextEncoder encoder;
  std::vector<std::string> tags;
  double labelSmoothing;
  Aggregation aggregation;
  std::vector<std::string> ignoredTags;
};

} // namespace

std::unique_ptr<Task> createTagging(const TaskModel &model, const RunOptions &options) {
  return std::make_unique<Tagging>(model, options);
}

} // namespace kiln
