// An optimizer step, in two halves: the gradients of a global batch, and the update. Also holds the
// state that carries over from step to step.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/train/TrainOptions.h"

#include <cstdint>

namespace kiln {

class DeviceMesh;

/// Dynamic loss scaling, which keeps small gradients within the range of fp16. It follows PyTorch's
/// GradScaler. The factor is a power of two, so scaling adds no rounding error.
struct LossScale {
  static constexpr double initialFactor = 0x1p16;
  /// An overflow at a factor below this is not caused by the scaling.
  static constexpr double minFactor = 0x1p-8;
  static constexpr double maxFactor = 0x1p64;
  static constexpr uint64_t growthInterval = 2000;

  double factor = initialFactor;
  /// The number of steps since the factor last changed.
  uint64_t finiteSteps = 0;

  void recordFiniteStep() {
    if (++finiteSteps >= growthInterval && factor < maxFactor)
      *this = {factor * 2};
  }

  /// Halves the factor after an overflow, or returns false if it is already at its minimum.
  bool backOff() {
    if (factor <= minFactor)
      return false;
    *this = {factor / 2};
    return true;
  }
};

/// The state that carries over between optimizer steps, besides the weights and the moments.
struct StepCounts {
  /// Seeds the dropout and, in `kiln run`, gives the position in the data.
  uint64_t step = 0;
  /// The number of steps that were not skipped for overflow. It drives the learning rate and Adam's
  /// bias correction.
  uint64_t updates = 0;
  LossScale lossScale;
};

struct StepResult {
  double loss;
  /// The norm before clipping. It is not finite if the step overflowed fp16 and was skipped.
  double gradientNorm;
};

/// The part of the loss that a run chooses.
struct Objective {
  /// Empty if all classes weigh the same.
  std::vector<float> classWeights;
  /// For an artifact that takes its loss's gradient. It sees `batchSize` examples at a time, and
  /// the step's loss is the mean over those batches.
  BatchLossFunction batchLoss;
  size_t batchSize = SIZE_MAX;
};

class Stepper {
public:
  /// `mesh` must outlive this.
  explicit Stepper(DeviceMesh &mesh, Objective objective = {});

  /// Takes a whole step and advances `counts`. Throws for a non-finite loss or gradient, unless a
  /// lower loss scale may fix it. In both cases the weights and the moments are unchanged.
  StepResult step(std::span<const Example> batch, const AdamOptions &adam, double learningRate,
                  uint64_t seed, StepCounts &counts);

  /// Adds `scale` times the gradient of the batch's mean loss to the mesh's gradients, which must
  /// be zero, and returns that loss, unscaled. A pending interrupt is thrown between micro-batches.
  double accumulate(std::span<const Example> batch, RngKey rngKey, double scale);

  /// Takes AdamW step number `number`, counted from 1, and zeroes the gradients. Returns their
  /// unscaled norm before clipping; if that is not finite, no weight or moment has changed.
  double update(const AdamOptions &adam, double learningRate, uint64_t number, double scale);

  /// Zeroes the gradients and changes nothing else.
  void discardGradients();

  struct ScaledGradients {
    double loss;
    /// The mesh's gradients are this many times the true ones.
    double scale;
  };

  /// Computes the gradients of the batch's mean loss, with the dropout masks of a run's first step.
  /// The mesh's gradients must be zero beforehand.
  ScaledGradients differentiate(std::span<const Example> batch, uint64_t seed);

private:
  double accumulateBatchLoss(std::span<const Example> batch, RngKey rngKey, double scale);
  bool gradientsAreFinite();

  DeviceMesh &mesh;
  Objective objective;
  LabelledFeed feed;
  bool scalesLoss;
};

/// Whether no element is infinite or NaN.
bool allFinite(std::span<const float> elements);

} // namespace kiln
