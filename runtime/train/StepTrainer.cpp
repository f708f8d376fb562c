// The steps and the tensor files are the same as those of `kiln run --do_train`.
#include "runtime/train/StepTrainer.h"

#include "runtime/base/Error.h"
#include "runtime/base/Json.h"
#include "runtime/base/OutputFile.h"
#include "runtime/engine/PaddedBatch.h"
#include "runtime/tasks/TaskModel.h"
#include "runtime/train/ModelFiles.h"
#include "runtime/train/OutputDirectory.h"

#include <cmath>

namespace kiln {

static constexpr const char *stepCountsName = "kiln_steps.json";

StepTrainer::StepTrainer(const Artifact &artifact, TaskModel &model, uint64_t seed)
    : artifact(artifact), model(model), seed(seed), stepper(model.mesh()) {}

static void checkSettings(const AdamOptions &adam, double learningRate) {
  for (double amount : {learningRate, adam.epsilon, adam.weightDecay, adam.maxGradNorm})
    if (!std::isfinite(amount) || amount < 0)
      throw badInput(
          "the learning rate, epsilon, the weight decay and the maximum gradient norm must be "
          "finite and not negative, but one is {}",
          amount);
  for (double beta : {adam.beta1, adam.beta2})
    if (std::isnan(beta) || beta < 0 || beta >= 1)
      throw badInput("Adam's betas must be at least 0 and below 1, but one is {}", beta);
}

StepResult StepTrainer::step(const TensorSet &batch, const std::string &source,
                             const AdamOptions &adam, double learningRate) {
  checkSettings(adam, learningRate);
  StepResult result =
      stepper.step(readLabelledTensors(batch, source, model), adam, learningRate, seed, counts);
  model.markTrained();
  return result;
}

std::vector<FloatTensor> StepTrainer::differentiate(const TensorSet &batch,
                                                    const std::string &source) {
  auto [loss, scale] = stepper.differentiate(readLabelledTensors(batch, source, model), seed);
  std::vector<FloatTensor> tensors = {{"loss", {}, {static_cast<float>(loss)}}};
  for (const auto &parameter : model.program().parameters) {
    if (parameter->gradient < 0)
      continue;
    tensors.push_back({"grad." + parameter->name, parameter->shape});
    readFullTensor(model.mesh(), *parameter, &pef::ParameterT::gradient,
                   [&](std::span<float> chunk) {
                     for (float element : chunk)
                       tensors.back().elements.push_back(element / static_cast<float>(scale));
                   });
  }
  stepper.discardGradients();
  return tensors;
}

void StepTrainer::saveModel(const std::filesystem::path &directory) {
  // Loaders would take such a model for the adapter's base.
  if (model.program().model->lora && std::filesystem::exists(directory / "config.json"))
    throw badInput("'{}' holds a model; save the adapter in another directory", directory.string());
  ModelFiles(artifact, model).saveModel(directory);
}

void StepTrainer::saveCheckpoint(const std::filesystem::path &directory) {
  Json state = {{"seed", seed},
                {"step", counts.step},
                {"updates", counts.updates},
                {"loss_scale", counts.lossScale.factor},
                {"finite_steps", counts.lossScale.finiteSteps}};
  ModelFiles files(artifact, model);
  OutputDirectory output(directory);
  output.removeTemporaryFiles();
  output.writeCheckpoint(counts.step, [&](const std::filesystem::path &checkpoint) {
    files.saveModel(checkpoint);
    files.saveMoments(checkpoint);
    writeFile(checkpoint / stepCountsName, state.dump(2) + "\n");
  });
}

void StepTrainer::resume(const std::filesystem::path &checkpoint) {
  std::string path = checkpoint / stepCountsName;
  Json state = parseJson(readFile(path, "a step-by-step trainer's checkpoint", 1 << 16), path);
  bool isValid = state.is_object() && state["loss_scale"].is_number() &&
                 state["loss_scale"] >= LossScale::minFactor;
  for (const char *key : {"seed", "step", "updates", "finite_steps"})
    isValid = isValid && state[key].is_number_unsigned();
  if (!isValid)
    throw badInput("'{}' is damaged; resume from an earlier checkpoint", path);

  ModelFiles files(artifact, model);
  files.loadModel(checkpoint);
  files.loadMoments(checkpoint);
  model.markTrained();
  seed = state["seed"];
  counts = {state["step"], state["updates"], {state["loss_scale"], state["finite_steps"]}};
}

} // namespace kiln
