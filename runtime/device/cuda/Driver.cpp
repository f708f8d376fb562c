// Loads the driver and resolves its functions through cuGetProcAddress.
#include "runtime/device/cuda/Driver.h"

#include "runtime/base/SharedLibrary.h"

#include <array>

namespace kiln::cuda {

/// The CUDA version of the oldest cuBLASLt that Kiln loads. It needs driver release 525 or later.
static constexpr int oldestDriverVersion = 12000;

static Driver loadDriver() {
  SharedLibrary library(std::array{"libcuda.so.1"}, "this artifact needs NVIDIA's driver",
                        "install the driver (in a container, pass --gpus all), or compile "
                        "with --target host to run on the CPU");
  Driver loaded;
  Driver::GetVersion getVersion;
  getVersion.load("cuDriverGetVersion", library.find("cuDriverGetVersion"));
  if (getVersion.unchecked(&loaded.version) != Result::Success)
    throw failure("the libcuda.so.1 that was loaded is not a working driver, and may be the "
                  "toolkit's stub; take its directory out of LD_LIBRARY_PATH");
  if (loaded.version < oldestDriverVersion)
    throw failure("NVIDIA's driver on this machine is for CUDA {}.{}, and Kiln needs 12.0; upgrade "
                  "the driver to release 525 or later",
                  loaded.version / 1000, loaded.version % 1000 / 10);

  Driver::GetProcAddress getAddress;
  getAddress.load("cuGetProcAddress", library.find("cuGetProcAddress_v2"));
  auto find = [&](const char *name, int since) {
    void *address = nullptr;
    if (getAddress.unchecked(name, &address, since, 0, nullptr) != Result::Success || !address)
      throw failure("NVIDIA's driver lacks {}; install it again", name);
    return address;
  };
#define KILN_LOAD(name, since, ...) loaded.name.load(#name, find(#name, since));
  KILN_DRIVER_FUNCTIONS(KILN_LOAD)
#undef KILN_LOAD
  return loaded;
}

const Driver &driver() {
  static const Driver loaded = loadDriver();
  return loaded;
}

std::string describe(Result result) {
  const char *text = nullptr;
  driver().cuGetErrorString.unchecked(result, &text);
  return fmt::format("{} (CUDA error {})", text ? text : "unknown", static_cast<unsigned>(result));
}

} // namespace kiln::cuda
