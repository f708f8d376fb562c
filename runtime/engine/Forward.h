// Runs jobs through a program's Forward or Predict entry point.
#pragma once

#include "runtime/engine/Feed.h"
#include "runtime/engine/Job.h"

#include <atomic>
#include <memory>

namespace kiln {

class DeviceMesh;
enum class Parallelism;

/// The streams that a run uses: one for each thread in inference, but only one in training, on
/// several ranks, or where more would exceed the program's memory budget.
size_t streamCount(const pef::ProgramT &program, size_t threads);

class Forward {
public:
  /// `mesh` must have its weights, and outlive this.
  Forward(DeviceMesh &mesh, pef::EntryRole entry);
  ~Forward();

  const Feed &feed() const { return inputs; }

  pef::PortRole outputRole() const { return outputPort; }
  /// The values that the output has for each row.
  size_t outputWidth() const { return width; }
  /// Whether it has one row for each sequence. Otherwise it has one for each token, or for each
  /// wanted token if the feed lists rows.
  bool isPooled() const { return pooled; }

  /// Every sequence must have passed `feed().check`.
  void run(const JobSource &source);

  /// The micro-batches that this process has run alone. Any thread may ask.
  uint64_t batchCount() const { return batches; }

private:
  using Rows = std::vector<std::vector<float>>;

  Rows splitOutput(const MicroBatch &batch, std::span<const size_t> firstRows,
                   std::span<const float> output) const;
  Rows runOnThread(const MicroBatch &batch, int thread, Parallelism parallelism);
  Rows runOnReplicas(const MicroBatch &batch);

  DeviceMesh &mesh;
  pef::EntryRole entry;
  Feed inputs;
  pef::PortRole outputPort;
  size_t width;
  bool pooled;
  std::atomic<uint64_t> batches = 0;
  /// For each thread, made when first used. The first thread has the mesh's.
  std::vector<std::unique_ptr<Stream>> streams;
};

} // namespace kiln
