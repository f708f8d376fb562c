// ColBERT: a vector for each token of a query or a document, except for those of the skiplist.
#include "runtime/base/Json.h"
#include "runtime/io/data/Row.h"
#include "runtime/tasks/Scores.h"
#include "runtime/tasks/embedding/InferenceTask.h"
#include "runtime/tasks/embedding/VectorShape.h"

#include <set>

namespace kiln {
namespace {

/// As in sentence-transformers, a word that is not one token is dropped.
std::set<int32_t> findIds(const Tokenizer &tokenizer, std::span<const std::string> words) {
  std::set<int32_t> ids;
  for (const std::string &word : words)
    if (std::optional<int32_t> id = tokenizer.tokenToId(word))
      ids.insert(*id);
  return ids;
}

int32_t findExpansionId(const Tokenizer &tokenizer, const std::string &token) {
  if (tokenizer.paddingSide() == Side::Left)
    throw badInput("the tokenizer pads on the left, and Kiln expands a query only on the right");
  std::optional<int32_t> id = !token.empty()       ? tokenizer.tokenToId(token)
                              : tokenizer.maskId() ? tokenizer.maskId()
                                                   : tokenizer.endId();
  if (!id)
    throw badInput("the model expands its queries with {:.80}, which its tokenizer lacks",
                   token.empty() ? "a mask token or an end token" : quoteJson(token));
  return *id;
}

class MultiVector final : public InferenceTask {
public:
  MultiVector(const TaskModel &model, const RunOptions &options)
      : InferenceTask(model, options), rules(*model.description().text->token_rules),
        querySkiplist(findIds(model.tokenizer(), rules.query_skiplist)),
        documentSkiplist(findIds(model.tokenizer(), rules.document_skiplist)),
        expansionId(rules.expansion_length > 0
                        ? findExpansionId(model.tokenizer(), rules.expansion_token)
                        : 0),
        width(model.forward().outputWidth()),
        defaultDimensions(chooseDimensions(model, options, width)) {}

  Request prepare(const Json &row, std::string_view) override {
    rejectFields(row, {"normalize", "max_active_dims"}, "multi-vector embeddings");
    std::string name = promptNameOfRow(row, options);
    bool isQuery = name == "query";
    if (!isQuery && !name.empty() && name != "document")
      throw badInput("`prompt_name` must be query or document, not '{:.80}'", name);
    // Even with --prompt, the name still tells a query from a document.
    Sequence sequence =
        encoder.encodeRow(row, options.prompt ? prompt : promptOfRow(row, model, prompt),
                          lengthOfRow(row, model, options));
    if (isQuery)
      expand(sequence);

    size_t dimensions = checkDimensions(countOf(row, "dimensions"), width, "`dimensions`")
                            .value_or(defaultDimensions);
    VectorShape shape{width, dimensions, /*normalizes=*/dimensions < width};
    auto values = [shape, ids = sequence.ids,
                   skiplist = isQuery ? &querySkiplist : &documentSkiplist](Outputs outputs) {
      if (outputs[0].size() != ids.size() * shape.width)
        throw badInput("the artifact's output does not match its task; compile it again");
      std::vector<float> kept;
      for (auto vector = outputs[0].begin(); int32_t id : ids) {
        if (!skiplist->contains(id))
          kept.insert(kept.end(), vector, vector + shape.width);
        vector += shape.width;
      }
      return shape.apply(kept);
    };
    return {{std::move(sequence)},
            [=](Outputs outputs) {
              return R"("embedding": )" + matrixJson(values(outputs), dimensions);
            },
            values};
  }

private:
  void expand(Sequence &query) const {
    size_t length = rules.expansion_length;
    if (length > model.queryLength())
      throw badInput("the model expands a query to {} tokens, but the length limit is {}; raise "
                     "--max_seq_length",
                     length, model.queryLength());
    if (query.ids.size() >= length)
      return;
    if (model.description().embedding->masks_expansion)
      query.unattended = length - query.ids.size();
    query.ids.resize(length, expansionId);
    query.types.resize(length);
    model.feed().check(query);
  }

  const pef::TokenRulesT &rules;
  std::set<int32_t> querySkiplist, documentSkiplist;
  int32_t expansionId;
  size_t width, defaultDimensions;
};

} // namespace

std::unique_ptr<Task> createMultiVector(const TaskModel &model, const RunOptions &options) {
  const pef::ModelT &described = model.description();
  if (!described.embedding || !described.text->token_rules)
    throw badInput("the task multi-vector needs the model's own settings for queries and "
                   "documents, which this artifact was loaded without");
  return std::make_unique<MultiVector>(model, options);
}

} // namespace kiln
