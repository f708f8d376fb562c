// Reads and writes a checkpoint's JSON files. Doubles are written with enough digits to round-trip.
#include "runtime/train/TrainerState.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"
#include "runtime/engine/Examples.h"
#include "runtime/pef/Checksum.h"

#include <cmath>
#include <set>

namespace kiln {

static constexpr const char *ownStateName = "kiln_state.json";
static constexpr const char *trainerStateName = "trainer_state.json";
static constexpr int stateVersion = 1;
static constexpr uint64_t maxStateBytes = uint64_t{1} << 30;

static void writeState(const std::filesystem::path &path, const Json &state) {
  writeFile(path, state.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

void TrainerState::saveForTransformers(const std::filesystem::path &directory,
                                       const Schedule &schedule) const {
  auto ifBest = [&](const Json &value) { return best.step > 0 ? value : Json(); };
  writeState(directory / trainerStateName,
             {{"best_global_step", ifBest(best.step)},
              {"best_metric", ifBest(best.metric)},
              {"best_model_checkpoint", ifBest(best.directory)},
              {"epoch", schedule.epochsAfter(step)},
              {"eval_steps", schedule.evaluation.period},
              {"global_step", step},
              {"log_history", logHistory},
              {"logging_steps", schedule.logging.period},
              {"max_steps", schedule.totalSteps},
              {"num_train_epochs", (schedule.totalSteps - 1) / schedule.stepsPerEpoch + 1},
              {"save_steps", schedule.saving.period},
              {"train_batch_size", schedule.batchSize}});
}

/// Calls `visit` with the key and the value of each field in kiln_state.json.
static void visitOwnFields(auto &state, auto visit) {
  visit("step", state.step);
  visit("updates", state.updates);
  visit("last_evaluated_step", state.lastEvaluatedStep);
  visit("batch_ranks", state.batchRanks);
  visit("loss_scale", state.lossScale.factor);
  visit("loss_scale_steps", state.lossScale.finiteSteps);
  visit("loss_sum", state.loss.sum);
  visit("loss_steps", state.loss.steps);
  visit("unlogged_loss_sum", state.lossSinceLog.sum);
  visit("unlogged_loss_steps", state.lossSinceLog.steps);
  visit("best_step", state.best.step);
  visit("best_metric", state.best.metric);
  visit("best_checkpoint", state.best.directory);
  visit("has_score", state.hasScore);
  visit("best_score", state.bestScore);
  visit("evaluations_without_gain", state.evaluationsWithoutGain);
  visit("recipe", state.recipe);
  visit("arithmetic", state.arithmetic);
  visit("starting_weights", state.startingWeights);
  visit("draws_held_out_rows", state.hasCurrentExamples);
}

void TrainerState::save(const std::filesystem::path &directory, const Schedule &schedule) const {
  saveForTransformers(directory, schedule);
  Json own = {{"version", stateVersion}};
  visitOwnFields(*this, [&](const char *key, const auto &field) { own[key] = field; });
  writeState(directory / ownStateName, own);
}

TrainerState TrainerState::load(const std::filesystem::path &directory) {
  std::filesystem::path path = directory / ownStateName;
  if (std::error_code ignored; !std::filesystem::exists(path, ignored))
    throw badInput(
        "cannot resume from '{}', which has no {}; give a checkpoint-N directory of Kiln's, "
        "or start a new run from a model's weights with --model_name_or_path",
        directory.string(), ownStateName);
  auto read = [&] { return parseJson(readFile(path, "checkpoint", maxStateBytes), path.string()); };
  auto require = [&](bool holds, std::string_view key) {
    if (!holds)
      throw badInput("'{}' is damaged: its \"{}\" is missing or impossible; resume from an earlier "
                     "checkpoint",
                     path.string(), key);
  };

  Json own = read();
  require(own.is_object() && own["version"].is_number_unsigned(), "version");
  if (own["version"] != stateVersion)
    throw badInput("'{}' has version {}, and this Kiln reads version {}; upgrade Kiln",
                   path.string(), own["version"].dump(), stateVersion);
  // Version 1 may leave these out.
  own.emplace("batch_ranks", 1U);
  own.emplace("starting_weights", "");
  own.emplace("draws_held_out_rows", false);
  own.emplace("has_score", false);
  own.emplace("best_score", 0.0);
  own.emplace("evaluations_without_gain", 0U);
  TrainerState state{.recipe = Json::object()};
  visitOwnFields(state, [&]<typename T>(const char *key, T &field) {
    require(own[key].type() == Json(field).type() ||
                (std::is_floating_point_v<T> && own[key].is_number()),
            key);
    field = own[key].template get<T>();
  });
  require(state.step > 0 && state.step <= state.recipe.value("total steps", Json()), "step");
  require(state.updates <= state.step, "updates");
  require(state.lossScale.factor >= LossScale::minFactor, "loss_scale");

  path = directory / trainerStateName;
  Json trainer = read();
  require(trainer.is_object() && trainer["log_history"].is_array(), "log_history");
  state.logHistory = std::move(trainer["log_history"]);
  return state;
}

/// A checksum of the first epoch covers the files, the tokenizer and every flag that affects an
/// example.
static std::string describeExamples(const TrainingSet &examples) {
  std::array<uint64_t, 5> sums{};
  auto sumOf = [](const auto &values) { return pef::checksum(std::as_bytes(std::span(values))); };
  for (size_t index = 0; index < examples.size(); ++index) {
    auto [sequence, labels, targets, companions] = examples.example(index, /*epoch=*/0, /*seed=*/0);
    sums = {sumOf(sums), sequence.signal.empty() ? sumOf(sequence.ids) : sumOf(sequence.signal),
            sumOf(sequence.types), sumOf(sequence.positions),
            targets.empty() ? sumOf(labels) : sumOf(targets)};
    for (const Sequence &companion : companions)
      sums = {sumOf(sums), sumOf(companion.ids), sumOf(companion.types)};
  }
  return fmt::format("{} with checksum {:016x}", examples.size(), sumOf(sums));
}

/// The distinct shapes of its modules.
static Json describeAdapter(const pef::LoraT *lora) {
  std::set<std::string> shapes;
  for (size_t i = 0; lora && i < lora->modules.size(); ++i) {
    const pef::LoraModuleT &module = *lora->modules[i];
    shapes.insert(
        fmt::format("r {}, alpha {}, dropout {}", module.rank, module.alpha, module.dropout));
  }
  return shapes;
}

Json describeRecipe(const TrainOptions &options, const Schedule &schedule,
                    const TrainingSet &examples, uint64_t seed, const pef::ModelT &model,
                    const Objective &objective) {
  // A setting at its default is null, which a checkpoint without that key also gives.
  auto unless = [](bool isDefault, const Json &value) { return isDefault ? Json() : value; };
  constexpr std::array decays{"linear", "cosine", "constant", "constant_with_warmup"};
  return {{"--seed", seed},
          {"--learning_rate", options.learningRate},
          {"--lr_scheduler_type", decays[static_cast<size_t>(options.lrSchedulerType)]},
          {"--adam_beta1", options.adam.beta1},
          {"--adam_beta2", options.adam.beta2},
          {"--adam_epsilon", options.adam.epsilon},
          {"--weight_decay", options.adam.weightDecay},
          {"--max_grad_norm", options.adam.maxGradNorm},
          {"--metric_for_best_model", options.metricForBestModel},
          {"--greater_is_better", options.greaterIsBetter.value_or(false)},
          {"--train_sampling_strategy", unless(!options.isSequential, "sequential")},
          {"--class_weights", unless(objective.classWeights.empty(), objective.classWeights)},
          {"--label_smoothing_factor", unless(model.label_smoothing == 0, model.label_smoothing)},
          {"--loss", unless(!objective.batchLoss, examples.batchLossName)},
          {"the loss's batch size", unless(!objective.batchLoss, objective.batchSize)},
          {"the adapter", unless(!model.lora, describeAdapter(model.lora.get()))},
          {globalBatchKey, schedule.globalBatchSize},
          {"total steps", schedule.totalSteps},
          {"warm-up steps", schedule.warmupSteps},
          {"training examples", describeExamples(examples)}};
}

void requireSameRecipe(const Json &saved, const Json &given,
                       const std::filesystem::path &directory) {
  std::string differences;
  for (const auto &entry : given.items())
    if (Json earlier = saved.value(entry.key(), Json()); earlier != entry.value())
      differences += fmt::format("\n  {}: {:.80} then, {} now", entry.key(), earlier.dump(),
                                 entry.value().dump());
  if (!differences.empty())
    throw badInput("cannot resume from '{}', whose run had other flags or data:{}\nGive the same "
                   "ones, or start a new run from its weights with --model_name_or_path",
                   directory.string(), differences);
}

} // namespace kiln
