// The driver's calls on devices and contexts, and its table of functions.
#include "test/cuda/standins/Machine.h"

#include <cudaTypedefs.h>

#include <cstdio>

using namespace kiln::standin;

struct CUctx_st {
  int references = 0;
};

static CUctx_st primaryContext;

static CUresult checkDevice(CUdevice device) {
  if (!Machine::get().isInitialised)
    return CUDA_ERROR_NOT_INITIALIZED;
  return device >= 0 && device < Machine::get().devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDriverGetVersion(int *version) {
  *version = Machine::get().driverVersion;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  if (flags != 0)
    return CUDA_ERROR_INVALID_VALUE;
  Machine::get().isInitialised = Machine::get().devices > 0;
  return Machine::get().isInitialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  *text = error == CUDA_ERROR_OUT_OF_MEMORY   ? "out of memory"
          : error == CUDA_ERROR_NO_DEVICE     ? "no CUDA-capable device is detected"
          : error == CUDA_ERROR_LAUNCH_FAILED ? "unspecified launch failure"
                                              : "the stand-in refused the call";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = Machine::get().devices;
  return checkDevice(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) { return checkDevice(*device = ordinal); }

CUresult cuDeviceGetName(char *name, int length, CUdevice device) {
  std::snprintf(name, length, "Stand-in GPU");
  return checkDevice(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    *value = Machine::get().capability / 10;
  else if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
    *value = Machine::get().capability % 10;
  else
    return CUDA_ERROR_INVALID_VALUE;
  return checkDevice(device);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  Machine &machine = Machine::get();
  std::scoped_lock lock(machine.mutex);
  if (primaryContext.references > 0 && machine.device != device)
    return CUDA_ERROR_NOT_SUPPORTED;
  machine.device = device;
  ++primaryContext.references;
  *context = &primaryContext;
  return checkDevice(device);
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  Machine &machine = Machine::get();
  std::scoped_lock lock(machine.mutex);
  if (machine.device != device)
    return CUDA_ERROR_INVALID_CONTEXT;
  if (--primaryContext.references == 0)
    machine.device = -1;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  currentContext() = context;
  return !context || context == &primaryContext ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

/// Provides each function in one version only, the one whose type the real header declares. A real
/// driver might return a different signature for another version, so such a request fails here.
CUresult cuGetProcAddress(const char *symbol, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *status) {
  struct Entry {
    std::string_view name;
    int version;
    void *function;
  };
#define ENTRY(name, version)                                                                       \
  {                                                                                                \
    #name, version, reinterpret_cast<void *>(PFN_##name##_v##version{name})                        \
  }
  static const Entry entries[] = {
      ENTRY(cuInit, 2000),
      ENTRY(cuGetErrorString, 6000),
      ENTRY(cuDeviceGetCount, 2000),
      ENTRY(cuDeviceGet, 2000),
      ENTRY(cuDeviceGetName, 2000),
      ENTRY(cuDeviceGetAttribute, 2000),
      ENTRY(cuDevicePrimaryCtxRetain, 7000),
      ENTRY(cuDevicePrimaryCtxRelease, 11000),
      ENTRY(cuCtxSetCurrent, 4000),
      ENTRY(cuMemGetInfo, 3020),
      ENTRY(cuMemAlloc, 3020),
      ENTRY(cuMemFree, 3020),
      ENTRY(cuMemAllocHost, 3020),
      ENTRY(cuMemFreeHost, 2000),
      ENTRY(cuMemcpyHtoDAsync, 3020),
      ENTRY(cuMemcpyDtoHAsync, 3020),
      ENTRY(cuMemcpy2DAsync, 3020),
      ENTRY(cuMemsetD8Async, 3020),
      ENTRY(cuModuleLoadDataEx, 2010),
      ENTRY(cuModuleUnload, 2000),
      ENTRY(cuModuleGetFunction, 2000),
      ENTRY(cuFuncSetAttribute, 9000),
      ENTRY(cuLaunchKernel, 4000),
      ENTRY(cuStreamCreate, 2000),
      ENTRY(cuStreamDestroy, 4000),
      ENTRY(cuStreamSynchronize, 2000),
      ENTRY(cuStreamWaitEvent, 3020),
      ENTRY(cuStreamBeginCapture, 10010),
      ENTRY(cuStreamEndCapture, 10000),
      ENTRY(cuEventCreate, 2000),
      ENTRY(cuEventRecord, 2000),
      ENTRY(cuEventQuery, 2000),
      ENTRY(cuEventElapsedTime, 2000),
      ENTRY(cuEventDestroy, 4000),
      ENTRY(cuGraphInstantiateWithFlags, 11040),
      ENTRY(cuGraphLaunch, 10000),
      ENTRY(cuGraphDestroy, 10000),
      ENTRY(cuGraphExecDestroy, 10000),
  };
#undef ENTRY
  if (flags != CU_GET_PROC_ADDRESS_DEFAULT || version > Machine::get().driverVersion)
    return CUDA_ERROR_INVALID_VALUE;
  *function = nullptr;
  for (const Entry &entry : entries)
    if (entry.name == symbol && entry.version == version)
      *function = entry.function;
  if (status)
    *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}
