// Runs the two passes of an imported model for a caller that owns its weights and gradients, as
// PyTorch does under `kiln.optimize`.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/device/Pages.h"
#include "runtime/device/Stream.h"
#include "runtime/engine/Examples.h"
#include "runtime/engine/ModuleBatch.h"
#include "runtime/engine/Packing.h"
#include "runtime/io/checkpoint/Tensor.h"
#include "runtime/mesh/World.h"

#include <mutex>

namespace kiln {

class OperandPorts;

/// An fp32 tensor whose memory is reused once nothing else refers to it.
struct PooledTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::shared_ptr<float> elements;
};

/// Any thread may call any method. Calls take effect one after another.
class Autograd {
public:
  /// One address in the device's memory for each of the description's "buffers".
  using Addresses = std::span<const uintptr_t>;

  struct ForwardOptions {
    /// Dropout depends only on this and on a sequence's index in the batch.
    uint64_t seed = 0;
    /// Whether padding that is computed stays in the outputs, and has gradients.
    bool keepsPadding = false;
    /// Without them, `backward` runs the forward pass again.
    bool keepsActivations = true;
  };

  /// What `backward` needs of one forward pass. The streams that hold its activations are free
  /// again once it is destroyed.
  struct Activations {
    std::shared_ptr<const Artifact> artifact;
    ModuleBatch batch;
    ForwardOptions options;
    Packing microBatches;
  };

  struct ForwardResult {
    std::vector<PooledTensor> outputs;
    std::shared_ptr<const Activations> activations;
  };

  Autograd(const std::filesystem::path &path, const Resources &resources);

  Json describe() const;

  ForwardResult forward(const TensorSet &inputs, Addresses weights, ForwardOptions options);

  /// Adds to the parameters' gradients, and returns those of the inputs. An output that
  /// `outputGradients` lacks has a gradient of zero.
  std::vector<FloatTensor> backward(const Activations &activations,
                                    const TensorSet &outputGradients, Addresses weights,
                                    Addresses gradients);

private:
  /// A buffer of parameters, and that of their gradients or -1.
  struct Master {
    int32_t weights, gradients;
  };

  struct Slot {
    std::unique_ptr<Stream> stream;
    /// The stream holds the activations of this micro-batch, as long as `holder` lives.
    std::weak_ptr<const Activations> holder;
    size_t microBatch = 0;
  };

  /// What generated code may assume of a buffer's address.
  uint64_t alignment() const { return pef::isCuda(program) ? 256 : 64; }
  bool hasBackward() const {
    return pef::findRole(entry.inputs, pef::PortRole::OutputGradient) != nullptr;
  }

  void findMasters();
  size_t countAffordableStreams() const;
  void checkAddresses(Addresses addresses, bool areGradients) const;
  void attach(Stream &stream, Addresses addresses, int32_t Master::*buffer) const;

  /// A free slot. If memory allows no other, it takes the last from the micro-batch that holds it.
  Slot &acquireSlot();
  Slot &runForward(const Activations &activations, size_t microBatch, Addresses weights);
  void writeGradient(const OperandPorts &ports, const float *gradient, const pef::PortT &port,
                     Stream &stream) const;
  std::shared_ptr<float> allocate(size_t elements);

  std::shared_ptr<Artifact> artifact;
  const pef::ProgramT &program;
  const pef::SignatureT &signature;
  size_t entryIndex;
  const pef::EntryPointT &entry;
  Feed feed;
  Device device;
  std::vector<Master> masters;
  size_t maxStreams;

  std::mutex mutex;
  std::vector<Slot> slots;
  /// The memory of recent outputs, the most recently used last.
  std::vector<std::shared_ptr<Pages>> outputMemory;
};

} // namespace kiln
