// The gradients of a loss that compares the outputs of a whole batch, which may span many
// micro-batches and replicas.
#pragma once

#include "runtime/engine/Examples.h"

namespace kiln {

class DeviceMesh;

/// Runs the forward pass of every micro-batch, takes the loss's gradient with respect to their
/// outputs, and then runs each backward pass. Each replica still holds the activations of its last
/// micro-batch. The others are computed again, with the same dropout masks, so memory does not grow
/// with the batch.
class TwoPassStep {
public:
  /// The arguments must outlive this.
  TwoPassStep(DeviceMesh &mesh, const LabelledFeed &feed, RngKey rngKey);

  /// Adds `scale` times the gradient of the batch's loss to the mesh's, and returns that loss. The
  /// last batch of a step also sums the gradients over the replicas.
  double accumulate(std::span<const Example> batch, const BatchLossFunction &loss, double scale,
                    bool isLast);

private:
  using Members = std::vector<size_t>;

  void pack(std::span<const Example> batch);
  void writeSequences(const Members &members, Stream &stream) const;
  void writeGradients(const Members &members, Stream &stream) const;
  void runForward();
  void runBackward(bool isLast);

  DeviceMesh &mesh;
  const LabelledFeed &feed;
  RngKey rngKey;
  const pef::EntryPointT &entry;
  /// The values in a sequence's output.
  size_t width;

  /// The number of sequences in the step's earlier batches, which have other dropout keys.
  size_t earlier = 0;
  std::vector<const Sequence *> sequences;
  std::vector<std::vector<Members>> packings;
  /// For each replica, the row counts of its last forward pass.
  std::vector<std::vector<int64_t>> keptRows;
  std::vector<float> outputs, gradients;
};

/// A loss with no meaning, for tools that only need the backward pass to run.
double computeProbeLoss(std::span<const Example> batch, std::span<const float> outputs,
                        std::span<float> gradients, ThreadPool &pool);

} // namespace kiln
