// The part of the CUDA driver API that Kiln uses, and the wrappers that turn the status codes of
// NVIDIA's libraries into errors. Kiln declares these APIs itself so that it builds without the
// CUDA toolkit. test/cuda/declarations checks the declarations against the real headers.
#pragma once

#include "runtime/base/Error.h"

#include <cstdint>
#include <memory>
#include <span>

namespace kiln::cuda {

/// Wraps a library function that returns zero on success, and throws otherwise. `describe(Status)`
/// supplies the message.
template <typename Status, typename... Args>
struct Checked {
  void operator()(Args... args) const {
    if (Status status = unchecked(args...); status != Status{})
      throw failure("{} failed: {}", name, describe(status));
  }

  void load(const char *symbol, void *address) {
    name = symbol;
    unchecked = reinterpret_cast<decltype(unchecked)>(address);
  }

  const char *name = nullptr;
  Status (*unchecked)(Args...) = nullptr;
};

/// The deleter for a library's handle. `Owner` is the matching smart pointer.
template <typename Object, typename Status>
struct Destroy {
  void operator()(Object *object) const { function(object); }
  Status (*function)(Object *) = nullptr;
};

template <typename Object, typename Status>
using Owner = std::unique_ptr<Object, Destroy<Object, Status>>;

template <typename Object, typename Status>
Owner<Object, Status> own(Object *object, const Checked<Status, Object *> &destroy) {
  return {object, {destroy.unchecked}};
}

/// Calls a function that returns a new handle through its first parameter, and takes ownership.
template <typename Object, typename Status, typename... Args>
Owner<Object, Status> create(const Checked<Status, Object **, Args...> &make,
                             const Checked<Status, Object *> &destroy,
                             std::type_identity_t<Args>... args) {
  Object *object = nullptr;
  make(&object, args...);
  return own(object, destroy);
}

enum class Result : unsigned {
  Success = 0,
  OutOfMemory = 2,
  NoDevice = 100,
  NotReady = 600,
  CaptureInvalidated = 901
};
enum class DeviceAttribute : unsigned { CapabilityMajor = 75, CapabilityMinor = 76 };
enum class FunctionAttribute : unsigned { MaxDynamicSharedBytes = 8 };
enum class JitOption : unsigned { ErrorLog = 5, ErrorLogBytes = 6 };
enum class CaptureMode : unsigned { ThreadLocal = 1 };
enum class MemoryType : unsigned { Device = 2 };
constexpr unsigned nonBlockingStream = 1, timedEvent = 0, untimedEvent = 2;

using Address = unsigned long long;

struct ContextObject;
struct ModuleObject;
struct FunctionObject;
struct StreamObject;
struct EventObject;
struct GraphObject;
struct ExecutableObject;

struct Copy2D {
  struct Side {
    size_t x, y;
    MemoryType type;
    void *host;
    Address address;
    void *array;
    size_t pitch;
  };

  Side from, to;
  size_t widthBytes, height;
};

/// Each function is listed with the CUDA version that introduced this signature. Kiln requests that
/// version from the driver, because a later one may have another signature under the same name.
#define KILN_DRIVER_FUNCTIONS(X)                                                                   \
  X(cuInit, 2000, unsigned)                                                                        \
  X(cuGetErrorString, 6000, Result, const char **)                                                 \
  X(cuDeviceGetCount, 2000, int *)                                                                 \
  X(cuDeviceGet, 2000, int *, int)                                                                 \
  X(cuDeviceGetName, 2000, char *, int, int)                                                       \
  X(cuDeviceGetAttribute, 2000, int *, DeviceAttribute, int)                                       \
  X(cuDevicePrimaryCtxRetain, 7000, ContextObject **, int)                                         \
  X(cuDevicePrimaryCtxRelease, 11000, int)                                                         \
  X(cuCtxSetCurrent, 4000, ContextObject *)                                                        \
  X(cuMemGetInfo, 3020, size_t *, size_t *)                                                        \
  X(cuMemAlloc, 3020, Address *, size_t)                                                           \
  X(cuMemFree, 3020, Address)                                                                      \
  X(cuMemAllocHost, 3020, void **, size_t)                                                         \
  X(cuMemFreeHost, 2000, void *)                                                                   \
  X(cuMemcpyHtoDAsync, 3020, Address, const void *, size_t, StreamObject *)                        \
  X(cuMemcpyDtoHAsync, 3020, void *, Address, size_t, StreamObject *)                              \
  X(cuMemcpy2DAsync, 3020, const Copy2D *, StreamObject *)                                         \
  X(cuMemsetD8Async, 3020, Address, unsigned char, size_t, StreamObject *)                         \
  X(cuModuleLoadDataEx, 2010, ModuleObject **, const void *, unsigned, JitOption *, void **)       \
  X(cuModuleUnload, 2000, ModuleObject *)                                                          \
  X(cuModuleGetFunction, 2000, FunctionObject **, ModuleObject *, const char *)                    \
  X(cuFuncSetAttribute, 9000, FunctionObject *, FunctionAttribute, int)                            \
  X(cuLaunchKernel, 4000, FunctionObject *, unsigned, unsigned, unsigned, unsigned, unsigned,      \
    unsigned, unsigned, StreamObject *, void **, void **)                                          \
  X(cuStreamCreate, 2000, StreamObject **, unsigned)                                               \
  X(cuStreamDestroy, 4000, StreamObject *)                                                         \
  X(cuStreamSynchronize, 2000, StreamObject *)                                                     \
  X(cuStreamWaitEvent, 3020, StreamObject *, EventObject *, unsigned)                              \
  X(cuStreamBeginCapture, 10010, StreamObject *, CaptureMode)                                      \
  X(cuStreamEndCapture, 10000, StreamObject *, GraphObject **)                                     \
  X(cuEventCreate, 2000, EventObject **, unsigned)                                                 \
  X(cuEventRecord, 2000, EventObject *, StreamObject *)                                            \
  X(cuEventQuery, 2000, EventObject *)                                                             \
  X(cuEventElapsedTime, 2000, float *, EventObject *, EventObject *)                               \
  X(cuEventDestroy, 4000, EventObject *)                                                           \
  X(cuGraphInstantiateWithFlags, 11040, ExecutableObject **, GraphObject *, unsigned long long)    \
  X(cuGraphLaunch, 10000, ExecutableObject *, StreamObject *)                                      \
  X(cuGraphDestroy, 10000, GraphObject *)                                                          \
  X(cuGraphExecDestroy, 10000, ExecutableObject *)

struct Driver {
  /// These two are looked up by symbol name. The second resolves all the other functions.
  using GetVersion = Checked<Result, int *>;
  using GetProcAddress = Checked<Result, const char *, void **, int, uint64_t, unsigned *>;

  /// For example, 12040 for CUDA 12.4.
  int version = 0;

#define KILN_DECLARE(name, since, ...) Checked<Result, __VA_ARGS__> name;
  KILN_DRIVER_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

/// Loads the driver on the first call. Throws, with advice, if it is missing or too old.
const Driver &driver();

std::string describe(Result result);

template <typename Object>
using Owned = Owner<Object, Result>;

} // namespace kiln::cuda
