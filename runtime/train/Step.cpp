// Calls "accumulate" once for each micro-batch, and "update" with the step's scalars.
#include "runtime/train/Step.h"

#include "runtime/device/Stream.h"
#include "runtime/tasks/Interrupts.h"
#include "runtime/train/LossScale.h"
#include "runtime/train/Packing.h"

#include <cmath>

namespace kiln {

static constexpr const char *accumulateEntry = "accumulate", *updateEntry = "update";

bool needsLossScaling(const pef::ProgramT &program) {
  return std::ranges::any_of(program.provenance->modules, [](const auto &module) {
    const pef::SettingT *precision = pef::findSetting(module->settings, "precision");
    return precision && precision->value == R"("fp16")";
  });
}

bool allFinite(std::span<const float> elements) {
  // A loop without an early exit is vectorised.
  size_t finite = 0;
  for (float element : elements)
    finite += std::isfinite(element);
  return finite == elements.size();
}

Stepper::Stepper(Device &device, Stream &stream)
    : device(device), stream(stream), feed(device.program(), accumulateEntry) {}

double Stepper::accumulate(std::span<const Example> batch, NoiseKey noise, double scale) {
  LabelWeights weights = feed.weigh(batch, scale);
  double loss = 0;
  for (const std::vector<size_t> &members : packBatch(batch, feed.limits())) {
    InterruptDelay::throwIfInterrupted();
    feed.write(batch, members, weights, noise, stream);
    stream.call(accumulateEntry, Parallelism::Pool);
    loss += stream.scalar(accumulateEntry, "loss");
  }
  return loss / scale;
}

double Stepper::update(const AdamOptions &adam, double learningRate, uint64_t number,
                       double scale) {
  auto set = [&](std::string_view port, double value) {
    stream.setScalar(updateEntry, port, static_cast<float>(value));
  };
  set("learning_rate", learningRate);
  set("beta1", adam.beta1);
  set("beta2", adam.beta2);
  set("epsilon", adam.epsilon);
  set("weight_decay", adam.weightDecay);
  set("correction1", 1 - std::pow(adam.beta1, number));
  set("correction2", 1 - std::pow(adam.beta2, number));
  set("max_norm", adam.maxGradNorm);
  set("gradient_scale", 1 / scale);
  stream.call(updateEntry, Parallelism::Pool);
  return stream.scalar(updateEntry, "gradient_norm");
}

std::vector<std::span<float>> Stepper::gradients() {
  std::vector<std::span<float>> all;
  for (const auto &parameter : device.program().parameters)
    if (parameter->gradient >= 0)
      all.push_back(device.elements(*parameter, parameter->gradient));
  return all;
}

void Stepper::discardGradients() {
  for (std::span<float> gradient : gradients())
    std::ranges::fill(gradient, 0);
}

double Stepper::differentiate(std::span<const Example> batch, uint64_t seed) {
  if (!needsLossScaling(device.program()))
    return accumulate(batch, {seed}, 1);
  for (LossScale scale;; discardGradients()) {
    double loss = accumulate(batch, {seed}, scale.factor);
    if (std::isfinite(loss) && !std::ranges::all_of(gradients(), allFinite) && scale.backOff())
      continue;
    for (std::span<float> gradient : gradients())
      for (float &element : gradient)
        element /= static_cast<float>(scale.factor);
    return loss;
  }
}

} // namespace kiln
