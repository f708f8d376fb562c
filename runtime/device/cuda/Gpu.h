// RAII wrappers for the driver's objects: a GPU with its primary context, memory, streams, events
// and graphs.
#pragma once

#include "runtime/device/cuda/Driver.h"

namespace kiln::cuda {

/// The number of GPUs visible to this process. Throws if there are none.
int gpuCount();

/// A Gpu must outlive every object that is created while it is current.
class Gpu {
public:
  /// Leaves the context current on this thread.
  explicit Gpu(int ordinal);
  Gpu(const Gpu &) = delete;
  Gpu &operator=(const Gpu &) = delete;
  ~Gpu();

  /// Each thread must call this before it uses the GPU.
  void makeCurrent() const;

  /// For example, "GPU 0 (NVIDIA A100)".
  const std::string &name() const { return label; }
  /// The compute capability, for example 80 for sm_80.
  unsigned capability() const;
  uint64_t freeBytes() const;

private:
  const Driver &api = driver();
  int device = 0;
  ContextObject *context = nullptr;
  std::string label;
};

} // namespace kiln::cuda
