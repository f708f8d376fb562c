// The routes of text-embeddings-inference (TEI) that run a model, and /info.
#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/data/Row.h"
#include "runtime/pef/Artifact.h"
#include "runtime/pef/Provenance.h"
#include "runtime/tasks/Scores.h"
#include "tools/serve/Routes.h"

namespace kiln {

/// The row settings that every route takes. The task checks their values.
static Json readTruncation(FieldReader &reader, const ServeOptions &options) {
  bool truncates = options.autoTruncate;
  reader.read("truncate", truncates);
  Json settings = {{"truncate", truncates}};
  reader.copy<std::string>("truncation_direction", settings);
  return settings;
}

static Json readEncoding(FieldReader &reader, const ServeOptions &options) {
  Json settings = readTruncation(reader, options);
  reader.copy<std::string>("prompt_name", settings);
  return settings;
}

/// Clients of the Hugging Face Inference API send two more objects. Its options change no answer.
static Json readEmbeddingFields(FieldReader &reader, const ServeOptions &options) {
  reader.require("inputs");
  reader.nested("parameters").rejectUnknownKeys("`parameters`");
  FieldReader hints = reader.nested("options");
  bool unused = false;
  hints.read("wait_for_model", unused);
  hints.read("use_cache", unused);
  hints.rejectUnknownKeys("`options`");
  return readEncoding(reader, options);
}

Call planEmbed(RouteRequest &request) {
  FieldReader reader = request.readFields();
  Json settings = readEmbeddingFields(reader, request.options);
  settings["normalize"] = true;
  reader.copy<bool>("normalize", settings);
  reader.copy<uint32_t>("dimensions", settings);
  reader.requireAbsentOr("encoding_format", "float");
  reader.rejectUnknownKeys("/embed");
  Call call = embedInputs(request, request.choose(embedderNeed), std::move(request.body["inputs"]),
                          "inputs", settings);
  call.render = [](std::span<const RowReply> replies) {
    return listJson(replies.size(), [&](size_t i) { return floatsJson(replies[i].output); });
  };
  return call;
}

Call planEmbedAll(RouteRequest &request) {
  FieldReader reader = request.readFields();
  Json settings = readEmbeddingFields(reader, request.options);
  reader.rejectUnknownKeys("/embed_all");
  ServedModel &model =
      request.choose({"an embedding model", {ModelKind::Embedder, ModelKind::TokenEmbedder}});
  size_t width =
      model.description[model.kind == ModelKind::Embedder ? "hidden_size" : "dimensions"];
  // The route gives whole vectors, whatever --dimensions or the model's truncate_dim says.
  settings["dimensions"] = width;
  Call call = embedInputs(request, model, std::move(request.body["inputs"]), "inputs", settings);
  if (model.kind == ModelKind::Embedder)
    call.request.options["output_value"] = "token_embeddings";
  call.render = [width](std::span<const RowReply> replies) {
    return listJson(replies.size(), [&](size_t i) { return matrixJson(replies[i].output, width); });
  };
  return call;
}

Call planEmbedSparse(RouteRequest &request) {
  FieldReader reader = request.readFields();
  Json settings = readEmbeddingFields(reader, request.options);
  reader.rejectUnknownKeys("/embed_sparse");
  Call call = embedInputs(request, request.choose({"a SPLADE model", {ModelKind::SparseEmbedder}}),
                          std::move(request.body["inputs"]), "inputs", settings);
  call.request.wantsOutputs = false;
  call.render = [](std::span<const RowReply> replies) {
    return listJson(replies.size(), [&](size_t i) {
      Json answer = Json::parse("{" + replies[i].fields + "}");
      return listJson(answer["indices"].size(), [&](size_t entry) {
        return fmt::format(R"({{"index": {}, "value": {}}})",
                           answer["indices"][entry].get<size_t>(),
                           floatJson(answer["values"][entry]));
      });
    });
  };
  return call;
}

Call planSimilarity(RouteRequest &request) {
  FieldReader reader = request.readFields();
  FieldReader inputs(reader.require("inputs"), "field"), parameters = reader.nested("parameters");
  reader.rejectUnknownKeys("/similarity");
  auto source = inputs.require<std::string>("source_sentence");
  auto sentences = inputs.require<std::vector<std::string>>("sentences");
  inputs.rejectUnknownKeys("`inputs`");
  Json settings = readEncoding(parameters, request.options);
  parameters.rejectUnknownKeys("`parameters`");
  request.checkRowCount(sentences.size(), "inputs.sentences");
  sentences.insert(sentences.begin(), std::move(source));
  Call call = embedInputs(request, request.choose(embedderNeed), sentences,
                          "[source_sentence, *sentences]", settings);
  call.render = [](std::span<const RowReply> replies) {
    return listJson(replies.size() - 1, [&](size_t i) {
      return floatJson(static_cast<float>(cosine(replies[0].output, replies[i + 1].output)));
    });
  };
  return call;
}

Call planTeiRerank(RouteRequest &request) {
  FieldReader reader = request.readFields();
  auto query = reader.require<std::string>("query");
  auto texts = reader.require<std::vector<std::string>>("texts");
  Json settings = readTruncation(reader, request.options);
  bool isRaw = false, returnsText = false;
  reader.read("raw_scores", isRaw);
  reader.read("return_text", returnsText);
  reader.rejectUnknownKeys("/rerank");
  Call call = pairWithQuery(request, request.choose(rerankerNeed), query, texts, "texts", settings);
  if (returnsText)
    call.renderBytes = 2 * request.text.size();
  else
    texts.clear();
  call.render = [isRaw, texts = std::move(texts)](std::span<const RowReply> replies) {
    std::vector<size_t> order = rankReplies(replies);
    return listJson(order.size(), [&](size_t rank) {
      size_t index = order[rank];
      float logit = replies[index].output.front();
      return fmt::format(R"({{"index": {}, {}"score": {}{}}})", index,
                         texts.empty() ? "" : R"("text": )" + quoteJson(texts[index]) + ", ",
                         floatJson(isRaw ? logit : sigmoid(logit)),
                         truncationMark(replies[index].isTruncated));
    });
  };
  return call;
}

/// The name that the text-classification pipeline has for the function that it would apply.
static std::string defaultScoreFunction(const Json &model) {
  if (model["problem_type"] == regressionProblem)
    return "none";
  return model["problem_type"] == multiLabelProblem || model["labels"].size() == 1 ? "sigmoid"
                                                                                   : "softmax";
}

static std::string predictionsJson(const RowReply &reply, const Json &labels,
                                   std::string_view function, size_t count) {
  std::vector<float> scores = function == "softmax" ? softmax(reply.output) : reply.output;
  if (function == "sigmoid")
    std::ranges::transform(scores, scores.begin(), sigmoid);
  std::vector<size_t> order = rankScores(reply.output, count);
  return listJson(order.size(), [&](size_t rank) {
    return fmt::format(R"({{"score": {}, "label": {}}})", floatJson(scores[order[rank]]),
                       labels[order[rank]].dump());
  });
}

Call planTeiPredict(RouteRequest &request) {
  FieldReader reader = request.readFields();
  Json inputs = reader.require("inputs"), settings = readTruncation(reader, request.options);
  bool isRaw = false;
  reader.read("raw_scores", isRaw);
  // InferenceClient always sends `parameters`, and expects the response of a batch.
  FieldReader parameters = reader.nested("parameters");
  bool isBatch = inputs.is_array() && (inputs.empty() || inputs.front().is_array());
  bool isNested = isBatch || hasField(request.body, "parameters");
  reader.rejectUnknownKeys("/predict");
  ServedModel &model =
      request.choose({"a text classifier", {ModelKind::Classifier, ModelKind::Reranker}});
  std::string function = isRaw ? "none" : defaultScoreFunction(model.description);
  uint32_t count = UINT32_MAX;
  parameters.read("top_k", count);
  parameters.readChoice("function_to_apply", function, {"sigmoid", "softmax", "none"});
  parameters.rejectUnknownKeys("`parameters`");
  if (isRaw && function != "none")
    throw badInput("`raw_scores` contradicts `function_to_apply`");

  if (!isBatch)
    inputs = Json::array({inputs.is_string() ? Json::array({inputs}) : inputs});
  request.checkRowCount(inputs.size(), "inputs");
  Call call{&model, {.wantsOutputs = true}, "inputs"};
  for (Json &texts : inputs) {
    if (!texts.is_array() || texts.empty() || texts.size() > 2 ||
        !std::ranges::all_of(texts, &Json::is_string))
      throw badInput("`inputs` must be a text, a pair of texts, or a list whose items are lists of "
                     "one or two texts");
    request.checkRowCount(texts.size() - std::ranges::count(texts, Json("")), "inputs");
    Json row = settings;
    row["text"] = std::move(texts.front());
    if (texts.size() == 2)
      row.update({{"text_pair", std::move(texts.back())}, {"is_pair", true}});
    call.request.rows.push_back({call.request.rows.size() + 1, std::move(row)});
  }
  call.render = [=, &labels = model.description["labels"]](std::span<const RowReply> replies) {
    auto format = [&](size_t i) { return predictionsJson(replies[i], labels, function, count); };
    return isNested ? listJson(replies.size(), format) : format(0);
  };
  return call;
}

/// TEI picks the route by the kind of its model. InferenceClient also asks for similarities here.
Call planTeiDefault(RouteRequest &request) {
  request.readFields();
  if (request.body.contains("query"))
    return planTeiRerank(request);
  if (request.body.contains("inputs") && request.body["inputs"].is_object())
    return planSimilarity(request);
  using enum ModelKind;
  const ServedModel &model =
      request.choose({"an embedding model or a text classifier",
                      {Embedder, TokenEmbedder, SparseEmbedder, Reranker, Classifier}});
  return model.kind == Embedder         ? planEmbed(request)
         : model.kind == TokenEmbedder  ? planEmbedAll(request)
         : model.kind == SparseEmbedder ? planEmbedSparse(request)
                                        : planTeiPredict(request);
}

static Json describeModelType(const ServedModel &model) {
  const Json &labels = model.description["labels"];
  if (model.description.contains("pooling")) {
    std::string pooling = model.description["pooling"];
    if (model.kind == ModelKind::SparseEmbedder || pooling == "lasttoken")
      pooling = model.kind == ModelKind::SparseEmbedder ? "splade" : "last_token";
    return {{"embedding", {{"pooling", pooling}}}};
  }
  Json names = {{"id2label", Json::object()}, {"label2id", Json::object()}};
  for (size_t id = 0; id < labels.size(); ++id) {
    names["id2label"][std::to_string(id)] = labels[id];
    names["label2id"][labels[id].get<std::string>()] = id;
  }
  return {{model.kind == ModelKind::Reranker ? "reranker" : "classifier", names}};
}

Call planInfo(RouteRequest &request) {
  const ServedModel &model =
      request.modelName ? request.models.named(*request.modelName) : *request.models.all().front();
  Json info = {
      {"model_id", model.name},
      {"served_model_name", model.name},
      {"model_dtype",
       fmt::to_string(fmt::join(precisionsIn(*model.shared.artifact().program().provenance), "+"))},
      {"model_type", describeModelType(model)},
      {"task", model.description["task"]},
      {"max_concurrent_requests", request.options.maxQueue},
      {"max_client_batch_size", request.options.maxQueue},
      {"max_input_length", model.description["max_seq_length"]},
      {"max_batch_tokens", model.description["max_batch_tokens"]},
      {"auto_truncate", request.options.autoTruncate},
      {"tokenization_workers", 1},
      {"version", KILN_VERSION}};
  return {.render = [text = info.dump(-1, ' ', false, Json::error_handler_t::replace)](auto) {
    return text;
  }};
}

} // namespace kiln
