// An optimizer step, in two halves: the gradients of a global batch, and the update. Also holds the
// state that carries over from step to step.
#pragma once

#include "runtime/engine/Examples.h"
#include "runtime/train/StepCounts.h"
#include "runtime/train/TrainOptions.h"

namespace kiln {

class DeviceMesh;

struct StepResult {
  double loss;
  /// The norm before clipping. It is not finite if the step overflowed fp16 and was skipped.
  double gradientNorm;
};

class Stepper {
public:
  /// `mesh` must outlive this.
  explicit Stepper(DeviceMesh &mesh);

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
  bool gradientsAreFinite();

  DeviceMesh &mesh;
  LabelledFeed feed;
  bool scalesLoss;
};

/// Whether no element is infinite or NaN.
bool allFinite(std::span<const float> elements);

} // namespace kiln
