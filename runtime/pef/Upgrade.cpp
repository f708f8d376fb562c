// Upgrades a program of format 1. That format left much to convention: the meaning of a table was
// in its name, and a run read the recorded flags. No other code knows those conventions.
#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/pef/Program.h"

#include <algorithm>
#include <map>
#include <utility>

namespace kiln::pef {

/// Nothing if the key is absent or its value has another type.
template <typename T>
static std::optional<T> readSetting(const Tables<SettingT> &settings, std::string_view key) try {
  const SettingT *setting = findSetting(settings, key);
  if (!setting)
    return std::nullopt;
  return parseJson(setting->value, "the artifact's record of " + setting->key).get<T>();
} catch (const Json::exception &) {
  return std::nullopt;
}

/// The port "padded_rows" held the count of Whisper's frames, or of Wav2Vec2's tokens.
static int32_t findPaddedSpace(const ProgramT &program) {
  bool countsFrames = program.model->family == "whisper";
  for (int32_t index = 0; index < std::ssize(program.spaces); ++index)
    if (const std::string &name = program.spaces[index]->name;
        countsFrames ? name == "signal0" : name == "tokens" || name == "positions")
      return index;
  return -1;
}

static void assignRoles(const ProgramT &program, EntryPointT &entry) {
  entry.role = entry.name == "remember" ? EntryRole::FillCaches : roleNamed<EntryRole>(entry.name);
  for (const Tables<PortT> *ports : {&entry.inputs, &entry.outputs})
    for (const auto &port : *ports) {
      port->role = port->name == "noise" ? PortRole::RngKeys : roleNamed<PortRole>(port->name);
      if (port->name == "padded_rows") {
        port->role = PortRole::RowCount;
        port->counted_space = findPaddedSpace(program);
      }
    }
}

/// A list of sizes in the model's config. One number stands for a height and a width.
static std::vector<uint32_t> readSizes(const ModelT &model, std::string_view key) {
  if (std::optional<uint32_t> size = readSetting<uint32_t>(model.config, key))
    return {*size, *size};
  return readSetting<std::vector<uint32_t>>(model.config, key).value_or(std::vector<uint32_t>());
}

/// The frames of the signal, and then the rows after each of Wav2Vec2's convolutions.
static std::vector<RowCount> countSignalRows(const ModelT &model) {
  std::vector<uint32_t> kernels = readSizes(model, "conv_kernel");
  std::vector<uint32_t> strides = readSizes(model, "conv_stride");
  std::vector<RowCount> counts{{InputSize::SignalFrames, 0, 1}};
  for (size_t i = 0; i < std::min(kernels.size(), strides.size()); ++i)
    counts.push_back(convolve(counts.back(), static_cast<uint16_t>(kernels[i]),
                              static_cast<uint16_t>(strides[i])));
  return counts;
}

static void assignRowCounts(ProgramT &program) {
  std::map<std::string, RowCount> counts{{"sequences", {InputSize::Sequences, 0, 1}},
                                         {"tokens", {InputSize::Tokens, 0, 1}},
                                         {"positions", {InputSize::PaddedTokens, 0, 1}},
                                         {"labelled", {InputSize::LabelledTokens, 0, 1}},
                                         {"steps", {InputSize::DecoderSteps, 0, 1}},
                                         {"last_call", {InputSize::IsLastMicroBatch, 0, 1}}};
  for (int index = 0; const RowCount &count : countSignalRows(*program.model))
    counts[fmt::format("signal{}", index++)] = count;
  for (const auto &space : program.spaces)
    if (auto found = counts.find(space->name); found != counts.end())
      space->count = std::make_unique<RowCount>(found->second);
}

static std::unique_ptr<SignalInputT> describeSignal(const ModelT &model) {
  auto signal = std::make_unique<SignalInputT>();
  if (model.family == "vit" || model.family == "deit") {
    signal->channels = 3;
    signal->image_size = readSizes(model, "image_size");
    signal->patch_size = readSizes(model, "patch_size");
  } else if (model.family == "wav2vec2") {
    RowCount tokens = countSignalRows(model).back();
    signal->kind = SignalKind::Waveform;
    signal->channels = 1;
    signal->stride = tokens.divisor();
    signal->receptive_field = tokens.divisor() - tokens.offset();
  } else if (model.family == "whisper") {
    signal->kind = SignalKind::Spectrogram;
    signal->channels = readSetting<uint32_t>(model.config, "num_mel_bins").value_or(0);
    signal->stride = signal->receptive_field = 2;
  } else {
    return nullptr;
  }
  return signal;
}

static LabelKind findLabelKind(const ModelT &model) {
  if (model.task.starts_with("squad"))
    return LabelKind::Span;
  if (model.task == "text-classification" || model.task == "image-classification")
    return model.problem_type == "regression" || model.problem_type == "multi_label_classification"
               ? LabelKind::Targets
               : LabelKind::Class;
  bool labelsTokens = model.task == "token-classification" || model.task == "fill-mask" ||
                      model.task == "causal-lm";
  return labelsTokens ? LabelKind::Token : LabelKind::None;
}

/// A cache was two State buffers, <attention>.key_cache and <attention>.value_cache. A slot of a
/// cross-attention cache had a row for each of the encoder's positions.
static void findCaches(ProgramT &program) {
  std::map<std::string, uint32_t> indices;
  for (uint32_t index = 0; index < program.buffers.size(); ++index)
    if (const BufferT &buffer = *program.buffers[index];
        buffer.storage == Storage::State && buffer.shape.size() == 2)
      indices[buffer.name] = index;
  uint32_t slots = 1;
  for (const auto &[name, keys] : indices) {
    std::string attention = name.substr(0, name.rfind('.'));
    auto values = indices.find(attention + ".value_cache");
    if (!name.ends_with(".key_cache") || values == indices.end())
      continue;
    CacheT &cache = *program.caches.emplace_back(std::make_unique<CacheT>());
    cache.keys = keys;
    cache.values = values->second;
    if (attention.ends_with(".encoder_attn")) {
      cache.kind = CacheKind::CrossAttention;
      slots = program.buffers[keys]->shape[0] / std::max(program.model->positions, 1U);
    }
  }
  for (const auto &cache : program.caches) {
    cache->slots = slots;
    cache->positions = program.buffers[cache->keys]->shape[0] / std::max(slots, 1U);
  }
}

static void readProvenance(ProgramT &program) {
  const ProvenanceT &record = *program.provenance;
  auto text = [&](const char *flag) {
    return readSetting<std::string>(record.flags, flag).value_or("");
  };
  auto wasGiven = [&](const char *flag) { return findSetting(record.flags, flag) != nullptr; };
  SourcesT &sources = *(program.sources = std::make_unique<SourcesT>());
  sources.checkpoint = text("model_name_or_path");
  sources.tokenizer = text("tokenizer_name");
  sources.revision = text("revision");
  sources.subfolder = text("subfolder");
  sources.config_overrides = text("config_overrides");
  sources.pooling = text("pooling");
  sources.normalize = readSetting<bool>(record.flags, "normalize");
  sources.ignores_mismatched_sizes =
      readSetting<bool>(record.flags, "ignore_mismatched_sizes").value_or(false);
  sources.overrides_task = wasGiven("task_name");
  sources.overrides_length = wasGiven("max_seq_length");
  sources.has_training_data = wasGiven("train_file") || wasGiven("dataset_name");

  auto batchSize = [&](const char *flag) {
    return readSetting<uint32_t>(record.flags, wasGiven(flag) ? flag : "b").value_or(8);
  };
  program.train_batch_size = batchSize("per_device_train_batch_size");
  program.eval_batch_size = batchSize("per_device_eval_batch_size");
  if (auto budget = readSetting<std::string>(record.settings, "compiler.memory_budget"))
    program.memory_budget = parseByteSize(*budget).value_or(0);
  for (const auto &module : record.modules)
    if (isTraining(program) && readSetting<std::string>(module->settings, "precision") == "fp16")
      program.loss_scaling = LossScaling::Dynamic;
}

/// Dense modules were recorded only as parameters, without their activations.
static void recoverEmbeddingSteps(const ProgramT &program, EmbeddingT &embedding) {
  auto addStep = [&] { return embedding.steps.emplace_back(new EmbeddingStepT).get(); };
  for (const auto &parameter : program.parameters) {
    if (!parameter->name.ends_with("/linear.weight") || parameter->shape.size() != 2)
      continue;
    EmbeddingStepT &step = *addStep();
    step.directory = parameter->name.substr(0, parameter->name.rfind('/'));
    step.outputs = parameter->shape[0];
    step.inputs = parameter->shape[1];
    step.has_bias = findNamed(program.parameters, step.directory + "/linear.bias") != nullptr;
  }
  if (embedding.normalizes)
    addStep()->kind = StepKind::Normalize;
}

/// Release 0.1.0 wrote no Model.text, no Embedding.steps and no Parameter.stored_names.
static void completeDescription(ProgramT &program) {
  ModelT &model = *program.model;
  model.text = std::make_unique<TextInputT>();
  if (EmbeddingT *embedding = model.embedding.get()) {
    model.text->prompt = std::exchange(embedding->prompt, "");
    model.text->lower_cases = std::exchange(embedding->lower_cases, false);
    model.text->max_length = model.max_seq_length;
    recoverEmbeddingSteps(program, *embedding);
  }
  // These families have no tied tensors. Their aliases were the names in a checkpoint.
  if (model.family == "vit" || model.family == "deit")
    for (const auto &parameter : program.parameters)
      parameter->stored_names = std::exchange(parameter->aliases, {});
}

void upgradeFormat1(ProgramT &program) {
  // The verifier refuses such a program.
  if (!program.model || !program.provenance)
    return;
  // Every reader of the current format has these features.
  for (const char *feature : {"cache", "counted_positions", "int8", "text_settings"})
    std::erase(program.required_features, feature);

  ModelT &model = *program.model;
  if (!model.text)
    completeDescription(program);
  model.first_position = static_cast<uint32_t>(model.uncounted_id) + 1;
  model.signal = describeSignal(model);
  model.label_kind = findLabelKind(model);
  model.shifts_labels = model.task == "causal-lm";
  for (const auto &entry : program.entry_points)
    assignRoles(program, *entry);
  assignRowCounts(program);
  findCaches(program);
  readProvenance(program);
}

} // namespace kiln::pef
