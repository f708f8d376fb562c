// Calls the Accumulate entry point once for each micro-batch, and Update with the step's scalars.
#include "runtime/train/Step.h"

#include "runtime/base/Interrupts.h"
#include "runtime/engine/Packing.h"
#include "runtime/mesh/FullTensors.h"
#include "runtime/train/TwoPassStep.h"

#include <cmath>

namespace kiln {

bool allFinite(std::span<const float> elements) {
  // The loop has no early exit so that it can be vectorized.
  size_t finite = 0;
  for (float element : elements)
    finite += std::isfinite(element);
  return finite == elements.size();
}

Stepper::Stepper(DeviceMesh &mesh, Objective objective)
    : mesh(mesh), objective(std::move(objective)),
      feed(mesh.program(), pef::EntryRole::Accumulate, this->objective.classWeights),
      scalesLoss(mesh.program().loss_scaling == pef::LossScaling::Dynamic) {}

StepResult Stepper::step(std::span<const Example> batch, const AdamOptions &adam,
                         double learningRate, uint64_t seed, StepCounts &counts) {
  double scale = scalesLoss ? counts.lossScale.factor : 1;
  double loss = accumulate(batch, {seed, counts.step}, scale), norm = NAN;
  if (std::isfinite(loss))
    norm = update(adam, learningRate, counts.updates + 1, scale);
  else
    discardGradients();

  if (std::isfinite(norm)) {
    ++counts.updates;
    if (scalesLoss)
      counts.lossScale.recordFiniteStep();
  } else if (!scalesLoss || !counts.lossScale.backOff()) {
    throw badInput("the {} is not finite at step {}, so training stops and saves nothing more; {}",
                   std::isfinite(loss) ? "gradient" : "loss", counts.step + 1,
                   scalesLoss            ? "lower --learning_rate, or compile with --bf16"
                   : counts.updates == 0 ? "check the model's weights"
                                         : "lower --learning_rate");
  }
  ++counts.step;
  return {loss, norm};
}

double Stepper::accumulateBatchLoss(std::span<const Example> batch, RngKey rngKey, double scale) {
  if (!objective.batchLoss)
    throw badInput("the artifact has no loss for its task; compile it again");
  TwoPassStep step(mesh, feed, rngKey);
  size_t batches = (batch.size() - 1) / objective.batchSize + 1;
  double share = 1 / static_cast<double>(batches), loss = 0;
  while (!batch.empty()) {
    std::span<const Example> one = batch.first(std::min(objective.batchSize, batch.size()));
    batch = batch.subspan(one.size());
    loss += share * step.accumulate(one, objective.batchLoss, share * scale, batch.empty());
  }
  return loss;
}

double Stepper::accumulate(std::span<const Example> batch, RngKey rngKey, double scale) {
  if (pef::takesLossGradient(mesh.program()))
    return accumulateBatchLoss(batch, rngKey, scale);
  std::vector<const Sequence *> sequences(batch.size());
  std::ranges::transform(batch, sequences.begin(), [](auto &example) { return &example.sequence; });
  std::vector<Packing> packings = packBatch(sequences, feed.limits(), mesh.replicas());
  LabelWeights weights = feed.computeLossWeights(batch, scale);

  double loss = 0;
  auto addLoss = [&](const CallOutputs &output) { loss += output(pef::PortRole::Loss).front(); };
  std::vector<MeshCall> calls;
  for (size_t replica = 0; replica < packings.size(); ++replica) {
    Packing &packing = packings[replica];
    // The last call all-reduces the gradients, so a replica without examples must still make it.
    if (packing.empty())
      packing.emplace_back();
    for (const std::vector<size_t> &members : packing) {
      auto write = [&, isLast = &members == &packing.back()](Stream &stream) {
        InterruptDelay::throwIfInterrupted();
        feed.write(batch, members, weights, rngKey, stream);
        stream.setSize(pef::InputSize::IsLastMicroBatch, isLast);
      };
      calls.push_back({replica, write, addLoss});
    }
  }
  mesh.call(pef::EntryRole::Accumulate, calls);
  return loss / scale;
}

double Stepper::update(const AdamOptions &adam, double learningRate, uint64_t number,
                       double scale) {
  auto write = [&](Stream &stream) {
    auto set = [&](pef::PortRole port, double value) {
      stream.setScalar(pef::EntryRole::Update, port, static_cast<float>(value));
    };
    set(pef::PortRole::LearningRate, learningRate);
    set(pef::PortRole::Beta1, adam.beta1);
    set(pef::PortRole::Beta2, adam.beta2);
    set(pef::PortRole::Epsilon, adam.epsilon);
    set(pef::PortRole::WeightDecay, adam.weightDecay);
    set(pef::PortRole::Correction1, 1 - std::pow(adam.beta1, number));
    set(pef::PortRole::Correction2, 1 - std::pow(adam.beta2, number));
    set(pef::PortRole::MaxNorm, adam.maxGradNorm);
    set(pef::PortRole::GradientScale, 1 / scale);
  };
  double norm = 0;
  auto readNorm = [&](const CallOutputs &output) {
    norm = output(pef::PortRole::GradientNorm).front();
  };
  std::vector<MeshCall> calls;
  while (calls.size() < mesh.replicas())
    calls.push_back({calls.size(), write, readNorm});
  mesh.call(pef::EntryRole::Update, calls);
  return norm;
}

/// An update with a non-finite gradient norm only zeroes the gradients.
void Stepper::discardGradients() { update({}, 0, 1, NAN); }

bool Stepper::gradientsAreFinite() {
  bool finite = true;
  for (const auto &parameter : mesh.program().parameters)
    if (finite && parameter->gradient >= 0)
      readFullTensor(mesh, *parameter, &pef::ParameterT::gradient,
                     [&](std::span<float> chunk) { finite &= allFinite(chunk); });
  return finite;
}

Stepper::ScaledGradients Stepper::differentiate(std::span<const Example> batch, uint64_t seed) {
  if (!scalesLoss)
    return {accumulate(batch, {seed}, 1), 1};
  for (LossScale scale;; discardGradients()) {
    double loss = accumulate(batch, {seed}, scale.factor);
    if (!std::isfinite(loss) || gradientsAreFinite() || !scale.backOff())
      return {loss, scale.factor};
  }
}

} // namespace kiln
