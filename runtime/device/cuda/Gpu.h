// One GPU, with its primary context.
#pragma once

#include "runtime/device/cuda/Driver.h"

namespace kiln::cuda {

/// The GPUs that this process may use. None is an error.
int gpuCount();

/// It must outlive all that is made while it is current.
class Gpu {
public:
  /// Leaves the context current on this thread.
  explicit Gpu(int ordinal);
  Gpu(const Gpu &) = delete;
  Gpu &operator=(const Gpu &) = delete;
  ~Gpu();

  /// A thread calls this before it uses the GPU.
  void makeCurrent() const;

  /// As in "GPU 0 (NVIDIA A100)".
  const std::string &name() const { return label; }
  /// 80 for sm_80.
  unsigned capability() const;
  uint64_t freeBytes() const;

private:
  const Driver &api = driver();
  int device = 0;
  ContextObject *context = nullptr;
  std::string label;
};

} // namespace kiln::cuda
