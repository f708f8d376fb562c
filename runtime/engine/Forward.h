// Runs jobs through a program's Forward or Predict entry point.
#pragma once

#include "runtime/engine/Feed.h"
#include "runtime/engine/Sequence.h"

#include <atomic>
#include <memory>

namespace kiln {

class CallOutputs;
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

  /// One of the tensors that a sequence's output consists of.
  struct Part {
    /// Its index in EntryPoint.outputs.
    size_t port;
    pef::PortRole role;
    /// The values in a row, and the rows of each sequence.
    size_t width;
    pef::SequenceRows rows;
    /// The last dimension of the port. A row of an imported image model may hold all its patches.
    size_t features = 1;

    size_t sizeFor(size_t tokens) const {
      return width * pef::evaluate(rows, static_cast<int64_t>(tokens));
    }
  };

  /// A sequence's output holds these in turn. They are all the outputs of an imported model's
  /// signature, or the hidden states and the pooled ones of an image. Otherwise there is only one.
  ///
  /// The exception is an inference embedder that ends in a Normalize module. It has the parts
  /// Embedding and UnnormalizedEmbedding, of equal size, and a sequence's output holds just one:
  /// the second if it `wantsUnnormalized`, and else the first.
  const std::vector<Part> &parts() const { return outputParts; }
  bool hasPart(pef::PortRole role) const {
    return std::ranges::count(outputParts, role, &Part::role) > 0;
  }

  /// These three describe the first part.
  pef::PortRole outputRole() const { return outputParts.front().role; }
  /// The number of output values in each row.
  size_t outputWidth() const { return outputParts.front().width; }
  /// Whether the output has one row for each sequence. Otherwise it has one for each token, or for
  /// each wanted token if the feed lists rows.
  bool isPooled() const { return pooled; }

  /// Every sequence must have passed `feed().check`.
  void run(const JobSource &source, const UrgentJobs &urgent = {});

  /// The number of micro-batches run so far in a single-rank job. Thread-safe.
  uint64_t batchCount() const { return batches; }

private:
  using Rows = std::vector<std::vector<float>>;

  void findParts();
  Rows splitOutput(const MicroBatch &batch, std::span<const size_t> firstRows,
                   const CallOutputs &ports) const;
  Rows runInArena(const MicroBatch &batch, size_t arena, Parallelism parallelism,
                  const std::function<void()> &afterLaunch);
  Rows runOnReplicas(const MicroBatch &batch);

  DeviceMesh &mesh;
  pef::EntryRole entry;
  Feed inputs;
  const pef::EntryPointT &point;
  std::vector<Part> outputParts;
  bool pooled = false;
  std::atomic<uint64_t> batches = 0;
  const size_t threads;
  /// One for each of the scheduler's arenas, created on first use. The first is the mesh's stream.
  std::vector<std::unique_ptr<Stream>> streams;
};

} // namespace kiln
