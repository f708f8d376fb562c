// Kiln uses the primary context because cuBLASLt and NCCL use it too.
#include "runtime/device/cuda/Gpu.h"

#include <array>

namespace kiln::cuda {

int gpuCount() {
  Result status = driver().cuInit.unchecked(0);
  if (status != Result::Success && status != Result::NoDevice)
    throw failure("NVIDIA's driver does not start: {}; see whether nvidia-smi works",
                  describe(status));
  int count = 0;
  if (status == Result::Success)
    driver().cuDeviceGetCount(&count);
  if (count == 0)
    throw failure("NVIDIA's driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES, or "
                  "compile with --target host to run on the CPU");
  return count;
}

Gpu::Gpu(int ordinal) {
  if (int count = gpuCount(); ordinal >= count)
    throw badInput("there is no GPU {}: this process sees {}, numbered from 0; change --device or "
                   "CUDA_VISIBLE_DEVICES",
                   ordinal, count);
  api.cuDeviceGet(&device, ordinal);
  std::array<char, 256> model{};
  api.cuDeviceGetName(model.data(), model.size() - 1, device);
  label = fmt::format("GPU {} ({})", ordinal, model.data());
  if (Result status = api.cuDevicePrimaryCtxRetain.unchecked(&context, device);
      status != Result::Success)
    throw failure(
        "{} cannot be used: {}; check in nvidia-smi what is using it, or choose another with "
        "--device",
        label, describe(status));
  makeCurrent();
}

Gpu::~Gpu() { api.cuDevicePrimaryCtxRelease.unchecked(device); }

// The status is not checked, because after a failure the next driver call fails too.
void Gpu::makeCurrent() const { api.cuCtxSetCurrent.unchecked(context); }

unsigned Gpu::capability() const {
  int major = 0, minor = 0;
  api.cuDeviceGetAttribute(&major, DeviceAttribute::CapabilityMajor, device);
  api.cuDeviceGetAttribute(&minor, DeviceAttribute::CapabilityMinor, device);
  return 10 * major + minor;
}

uint64_t Gpu::freeBytes() const {
  size_t free = 0, total = 0;
  api.cuMemGetInfo(&free, &total);
  return free;
}

} // namespace kiln::cuda
