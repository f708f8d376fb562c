// Derives the truncation length from a description, and formats a description.
#include "runtime/io/model/Description.h"

#include "runtime/io/config/ConfigObject.h"
#include "runtime/io/data/Columns.h"
#include "runtime/io/model/CheckpointParameters.h"
#include "runtime/io/model/SignatureDescription.h"

#include <fmt/ranges.h>

namespace kiln {

bool readsText(const pef::ModelT &model) { return !model.signal && !pef::isBareModule(model); }

Tokenizer loadTokenizer(const pef::ModelT &model, std::span<const TokenizerFile> files,
                        std::string_view source) {
  TokenizerOverrides overrides{model.text->tokenizer_arguments, model.text->lower_cases};
  if (model.text->token_rules)
    overrides.markers = model.text->token_rules->markers;
  return {files, source, overrides};
}

void requireFittingVocabulary(const pef::ModelT &model, const Tokenizer &tokenizer,
                              std::string_view source) {
  for (uint32_t id = model.vocabulary_size; id < tokenizer.vocabularySize(); ++id)
    if (!tokenizer.decode(std::array{static_cast<int32_t>(id)}, /*skipSpecial=*/true).empty())
      throw badInput(
          "the tokenizer of '{}' has {} ids, and the model's vocab_size is only {}. Give "
          "the model's own tokenizer as --tokenizer_name, or save the model after "
          "resize_token_embeddings()",
          source, tokenizer.vocabularySize(), model.vocabulary_size);
}

std::optional<uint32_t> findLengthLimit(const pef::TextInputT &text,
                                        std::span<const TokenizerFile> tokenizer) {
  return text.max_length > 0 ? text.max_length : readModelMaxLength(tokenizer);
}

std::optional<uint32_t> findQueryLimit(const pef::TextInputT &text,
                                       std::span<const TokenizerFile> tokenizer) {
  if (text.query_length > 0)
    return text.query_length;
  if (text.document_length == 0)
    return findLengthLimit(text, tokenizer);
  return text.general_length > 0 ? text.general_length : readModelMaxLength(tokenizer);
}

uint32_t findLongestText(const pef::TextInputT &text, std::span<const TokenizerFile> tokenizer,
                         uint32_t ceiling) {
  return std::min(ceiling, std::max(findLengthLimit(text, tokenizer).value_or(ceiling),
                                    findQueryLimit(text, tokenizer).value_or(ceiling)));
}

uint32_t getDefaultLength(const pef::ProgramT &program, const pef::TextInputT &text,
                          std::span<const TokenizerFile> tokenizer) {
  uint32_t capacity = program.model->max_seq_length;
  if (!readsText(*program.model) || program.sources->overrides_length)
    return capacity;
  return std::min(capacity, findLengthLimit(text, tokenizer).value_or(capacity));
}

uint64_t countParameters(const pef::ProgramT &program) {
  uint64_t count = 0;
  for (const auto &parameter : program.parameters)
    count += pef::elementCount(parameter->shape).value_or(0);
  return count;
}

std::vector<std::string> listMissingParameters(const pef::ProgramT &program) {
  std::vector<std::string> names;
  for (const auto &parameter : program.parameters)
    if (parameter->origin == pef::Origin::Missing)
      names.push_back(parameter->name);
  return names;
}

std::string formatEmbedding(const pef::EmbeddingT &embedding) {
  std::string text = embedding.pooling;
  if (!embedding.splade_activation.empty())
    text += fmt::format(" of the logits after {} and log1p", embedding.splade_activation);
  if (embedding.excludes_prompt)
    text += " without the prompt";
  if (embedding.masks_expansion)
    text += ", with no attention to a query's expansion";
  for (const auto &step : embedding.steps) {
    if (step->kind == pef::StepKind::Normalize)
      text += ", normalized";
    else
      text += fmt::format(", {} from {} to {}{}{}{}",
                          step->directory.empty() ? "linear" : step->directory, step->inputs,
                          step->outputs, step->has_bias ? "" : " without a bias",
                          step->activation.empty() ? "" : ", ", step->activation);
  }
  return text;
}

Json describeSentenceSettings(const pef::ModelT &model) {
  const pef::TextInputT &text = *model.text;
  auto orNull = []<typename T>(const T &value) { return value == T() ? Json() : Json(value); };
  Json settings = {{"prompts", Json::object()},
                   {"default_prompt_name", orNull(text.default_prompt_name)}};
  for (const auto &prompt : text.prompts)
    settings["prompts"][prompt->name] = prompt->text;
  if (model.embedding) {
    settings.update({{"similarity_fn_name", orNull(text.similarity_function)},
                     {"truncate_dim", orNull(text.truncate_dim)},
                     {"max_active_dims", orNull(text.max_active_dims)},
                     {"general_length", orNull(text.general_length)},
                     {"has_query_length", text.query_length > 0},
                     {"has_document_length", text.document_length > 0}});
    return settings;
  }
  std::string function = pef::EnumNameScoreFunction(model.score_function);
  function[0] = static_cast<char>(std::tolower(function[0]));
  settings["score_function"] =
      model.score_function == pef::ScoreFunction::ByProblem ? Json() : Json(function);
  return settings;
}

static std::string formatTextInput(const pef::ProgramT &program,
                                   std::span<const TokenizerFile> tokenizer) {
  const pef::TextInputT &text = *program.model->text;
  std::string words = fmt::format("cut at {} tokens", getDefaultLength(program, text, tokenizer));
  if (!text.prompt.empty())
    words += ", after the prompt " +
             Json(text.prompt).dump(-1, ' ', false, Json::error_handler_t::replace);
  if (text.token_rules && text.token_rules->expansion_length > 0)
    words += fmt::format(", queries expanded to {}", text.token_rules->expansion_length);
  if (text.lower_cases)
    words += ", in lower case";
  if (!text.tokenizer_arguments.empty())
    words += ", with the tokenizer's arguments " + text.tokenizer_arguments;
  return words;
}

static std::string formatLora(const pef::ProgramT &program) {
  const pef::LoraT &lora = *program.model->lora;
  uint64_t trained = 0;
  for (const auto &parameter : program.parameters)
    trained += parameter->gradient < 0 ? 0 : *pef::elementCount(parameter->shape);
  return fmt::format("LoRA on {} layers{}{}, which trains {} parameters", lora.modules.size(),
                     lora.saved_modules.empty() ? "" : ", with all of ",
                     quoteNames(lora.saved_modules), trained);
}

std::vector<std::pair<std::string, std::string>>
formatDescription(const pef::ProgramT &program, std::span<const TokenizerFile> tokenizer) {
  const pef::ModelT &model = *program.model;
  std::vector<std::pair<std::string, std::string>> rows = {
      {"model", fmt::format("{} from {}, {} parameters",
                            model.architecture.empty() ? "a module" : model.architecture,
                            model.source, countParameters(program))}};
  if (model.lora)
    rows.emplace_back("adapter", formatLora(program));
  else if (!model.adapter_base.empty())
    rows.emplace_back("adapter", "LoRA, merged into " + model.adapter_base);
  if (model.signature && model.signal && model.signal->kind == pef::SignalKind::Image) {
    rows.emplace_back("task",
                      fmt::format("{}, images of {} x {}", model.task, model.signal->image_size[1],
                                  model.signal->image_size[0]));
  } else if (!pef::isBareModule(model)) {
    rows.emplace_back(
        "task", fmt::format("{}, sequences of up to {} tokens", model.task, model.max_seq_length));
  } else {
    rows.emplace_back("inputs", formatOperands(model.signature->inputs));
    rows.emplace_back("outputs", formatOperands(model.signature->outputs));
    if (pef::hasAxis(*model.signature, pef::AxisKind::Length))
      rows.emplace_back("length", fmt::format("up to {}", model.max_seq_length));
  }
  if (model.signature && !model.signal)
    rows.emplace_back("padding", formatPadding(model));
  if (readsText(model))
    rows.emplace_back("text", formatTextInput(program, tokenizer));
  if (!model.labels.empty())
    rows.emplace_back("labels", quoteNames(model.labels));
  if (model.score_function != pef::ScoreFunction::ByProblem)
    rows.emplace_back("scores", fmt::format("{} of the logits",
                                            pef::EnumNameScoreFunction(model.score_function)));
  if (model.embedding)
    rows.emplace_back("pooling", formatEmbedding(*model.embedding));
  if (std::vector<std::string> missing = listMissingParameters(program); !missing.empty())
    rows.emplace_back("random", listNames(missing));
  return rows;
}

} // namespace kiln
