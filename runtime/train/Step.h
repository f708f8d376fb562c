// The two halves of an optimizer step: the gradients of a global batch, and the update.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/train/StepCounts.h"
#include "runtime/train/TrainOptions.h"

namespace kiln {

class DeviceMesh;

struct StepResult {
  double loss;
  /// Before clipping. It is not finite if the step overflowed fp16, and so changed no weight.
  double gradientNorm;
};

class Stepper {
public:
  /// `mesh` must outlive this.
  explicit Stepper(DeviceMesh &mesh);

  /// Takes a whole step and advances `counts`. Throws for a value that is not finite, unless a
  /// lower loss scale may cure it; the weights and the moments are then as they were.
  StepResult step(std::span<const Example> batch, const AdamOptions &adam, double learningRate,
                  uint64_t seed, StepCounts &counts);

  /// Adds `scale` times the gradient of the batch's mean loss to the mesh's gradients, which must
  /// be zero, and returns that loss, unscaled. A waiting interrupt is thrown between micro-batches.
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

  /// Makes the mesh's gradients, which must be zero, those of the batch's mean loss with the
  /// dropout of a run's first step.
  ScaledGradients differentiate(std::span<const Example> batch, uint64_t seed);

private:
  bool gradientsAreFinite();

  DeviceMesh &mesh;
  LabelledFeed feed;
  bool scalesLoss;
};

/// Whether no element is infinite or NaN.
bool allFinite(std::span<const float> elements);

} // namespace kiln
