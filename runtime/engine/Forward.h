// Runs jobs through a program's Forward or Predict entry point.
#pragma once

#include "runtime/engine/Feed.h"
#include "runtime/engine/Sequence.h"

#include <atomic>
#include <memory>

namespace kiln {

class DeviceMesh;
enum class Parallelism;

/// The number of streams that a run uses. Inference has one for each thread. There is only one in
/// training, on several ranks, or if more would exceed the program's memory budget.
size_t streamCount(const pef::ProgramT &program, size_t threads);

class Forward {
public:
  /// `mesh` must have its weights, and outlive this.
  Forward(DeviceMesh &mesh, pef::EntryRole entry);
  ~Forward();

  const Feed &feed() const { return inputs; }

  pef::PortRole outputRole() const { return outputPort; }
  /// The number of output values in each row.
  size_t outputWidth() const { return width; }
  /// Whether the output has one row for each sequence. Otherwise it has one for each token, or for
  /// each wanted token if the feed lists rows.
  bool isPooled() const { return pooled; }

  /// Every sequence must have passed `feed().check`.
  void run(const JobSource &source);

  /// The number of micro-batches run so far in a single-rank job. Thread-safe.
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
  /// One for each thread, created on first use. Thread 0 uses the mesh's stream.
  std::vector<std::unique_ptr<Stream>> streams;
};

} // namespace kiln
