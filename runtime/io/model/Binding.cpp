// Describes a checkpoint as the compiler would, and compares each part with the artifact's.
#include "runtime/io/model/Binding.h"

#include "runtime/io/checkpoint/LabelNames.h"
#include "runtime/io/model/Adapter.h"
#include "runtime/io/model/Description.h"
#include "runtime/io/model/ModelConfig.h"
#include "runtime/io/model/SentenceModules.h"
#include "runtime/pef/CompileCommand.h"

namespace kiln {
namespace {

class Binder {
public:
  Binder(const pef::ProgramT &program, const ModelDirectory &checkpoint)
      : program(program), compiled(*program.model), checkpoint(checkpoint),
        config(readBoundConfig(program, checkpoint)) {}

  pef::ModelT bind() const {
    compareConfig();
    pef::ModelT bound = compiled;
    bound.text = std::make_unique<pef::TextInputT>(readTextInput(checkpoint, compiled.task));
    if (compiled.lora)
      describeBase(checkpoint, *bound.lora);
    if (compiled.embedding)
      compareEmbedding(*compiled.embedding);
    if (!compiled.labels.empty())
      takeLabels(bound);
    if (compiled.task == "text-classification")
      bound.score_function = readScoreFunction(checkpoint, config);
    return bound;
  }

private:
  [[noreturn]] void reject(std::string_view found, std::string_view wanted) const {
    throw badInput("the checkpoint '{}' has {}, and the artifact was compiled for {}; compile one "
                   "for this checkpoint with:\n  {}",
                   checkpoint.name(), found, wanted,
                   compileCommand(program, {{"model_name_or_path", checkpoint.name()},
                                            {"config_name", std::nullopt},
                                            {"revision", std::nullopt},
                                            {"subfolder", std::nullopt}}));
  }

  /// A key that is absent has its default value.
  void compareKey(const std::string &key, const Json &value, bool isDefault) const {
    auto found = config.json().find(key);
    if (found == config.json().end() ? !isDefault : *found != value)
      reject(found == config.json().end() ? "no " + key
                                          : fmt::format("{} {:.200}", key, found->dump()),
             fmt::format("{} {}", key, value.dump()));
  }

  void compareConfig() const {
    compareKey("model_type", compiled.family, /*isDefault=*/false);
    for (const auto &setting : compiled.config)
      compareKey(setting->key, parseJson(setting->value, "the artifact's config"),
                 setting->origin == "default");
    // The defaults of an imported model are unknown, so any other key may change it.
    for (const auto &[key, value] : config.json().items())
      if (compiled.signature && shapesImportedModel(key) && !pef::findSetting(compiled.config, key))
        reject(fmt::format("{:.80} {:.200}", key, value.dump()), "a config without that key");
  }

  void compareEmbedding(const pef::EmbeddingT &wanted) const {
    const pef::SourcesT &sources = *program.sources;
    PoolingFlags overrides{.normalize = sources.normalize};
    if (!sources.pooling.empty())
      overrides.pooling = sources.pooling;
    pef::EmbeddingT found = readEmbedding(checkpoint, compiled.task, overrides);
    auto isSameStep = [](const auto &own, const auto &other) {
      auto form = [](const pef::EmbeddingStepT &step) {
        return std::tie(step.directory, step.inputs, step.outputs, step.has_bias);
      };
      return own->kind == other->kind &&
             (own->kind == pef::StepKind::Normalize ||
              (form(*own) == form(*other) &&
               (own->activation.empty() || own->activation == other->activation)));
    };
    auto head = [](const pef::EmbeddingT &embedding) {
      return std::tie(embedding.pooling, embedding.splade_activation, embedding.excludes_prompt,
                      embedding.masks_expansion);
    };
    if (head(found) != head(wanted) || !std::ranges::equal(wanted.steps, found.steps, isSameStep))
      reject("the pooling " + formatEmbedding(found), formatEmbedding(wanted));
  }

  /// The number of labels and the loss are baked into the code, but the label names are not.
  void takeLabels(pef::ModelT &bound) const {
    std::vector<std::string> names = readLabelNames(config.json(), config.source());
    // A head of another size is rejected or randomly initialized later, when tensors are matched.
    if (names.size() != compiled.labels.size())
      return;
    // Labels found in the training data at compile time override those of the compiled checkpoint.
    // For any other checkpoint they override only placeholder names.
    bool sawData = program.sources->has_training_data;
    if (sawData && checkpoint.name() == compiled.source)
      return;
    if (!sawData || !arePlaceholders(names))
      bound.labels = std::move(names);
    if (compiled.task == "token-classification")
      return;
    std::string problem = readProblemType(config.json(), config.source());
    if (bound.labels.size() == 1 && problem == singleLabelProblem)
      problem.clear();
    if (!pef::isTraining(program))
      bound.problem_type = problem;
    else if (!sawData && !problem.empty() && problem != compiled.problem_type)
      reject("problem_type " + problem, compiled.problem_type);
  }

  const pef::ProgramT &program;
  const pef::ModelT &compiled;
  const ModelDirectory &checkpoint;
  ConfigObject config;
};

} // namespace

ConfigObject readBoundConfig(const pef::ProgramT &program, const ModelDirectory &checkpoint) {
  JsonFile file = findModelConfig(checkpoint);
  Json overrides = parseConfigOverrides(program.sources->config_overrides);
  if (program.model->signature)
    return checkImportedConfig(std::move(file), overrides);
  return checkModelConfig(std::move(file), overrides, program.model->family);
}

pef::ModelT bindDescription(const pef::ProgramT &program, const ModelDirectory &checkpoint) {
  return Binder(program, checkpoint).bind();
}

} // namespace kiln
