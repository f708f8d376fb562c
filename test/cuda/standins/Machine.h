// The simulated machine that the stand-in libraries share. It lives in the stand-in for libcuda.
#pragma once

#include "test/cuda/interpreter/GlobalMemory.h"
#include "test/cuda/interpreter/Types.h"

#include <cuda.h>

#include <deque>
#include <functional>
#include <mutex>
#include <optional>

namespace kiln::standin {

using ptx::Fault;
using Work = std::function<void()>;

/// Thrown by work that cannot complete until the host intervenes, such as a collective after a
/// network fault. The work stays at the head of its stream.
struct Stalled : std::exception {};

/// Thrown by a call that adds to, or ends, a capture that another thread has invalidated.
struct InvalidatedCapture : std::exception {};

/// A stream's queue. Work runs as late as possible, when the host or a running stream waits for it,
/// so a missing synchronization always reads stale memory.
struct StreamQueue {
  void runUntil(uint64_t position);
  /// The same, but returns false if it meets stalled work.
  bool tryUntil(uint64_t position);
  void finish() { runUntil(end()); }
  uint64_t end() const { return done + pending.size(); }

  std::deque<Work> pending;
  uint64_t done = 0;
  /// Receives the work while the stream is being captured into a graph.
  std::optional<std::vector<Work>> capture;
  bool isCaptureInvalidated = false;
};

/// The number in the environment variable KILN_STANDIN_<name>.
int64_t setting(const char *name, int64_t otherwise);

struct Machine {
  static Machine &get();

  /// Adds work to a stream or to its capture.
  void enqueue(CUstream stream, Work work);
  StreamQueue &queueOf(CUstream stream);

  /// Appends a line to the file that KILN_STANDIN_LOG names.
  void log(std::string_view line) const;

  const int capability = setting("SM", 80), devices = setting("DEVICES", 4);
  const int driverVersion = setting("DRIVER", 13000);
  const uint64_t memoryBytes = setting("MEMORY", int64_t{16} << 30);
  /// Counts down to the captured launch before which another thread synchronizes the device.
  int64_t launchesUntilSynchronize = setting("SYNCHRONIZE_AT", 0);
  /// Counts down to the kernel that faults.
  int64_t kernelsUntilFault = setting("FAULT_AT", 0);

  std::recursive_mutex mutex;
  ptx::GlobalMemory memory;
  std::vector<std::pair<CUstream, std::shared_ptr<StreamQueue>>> streams;
  bool isInitialised = false;
  /// The one device of this process, once its context is retained.
  int device = -1;
  /// A fault in queued work is a sticky error that invalidates the context, as on a GPU.
  bool hasStickyError = false;
};

/// The context that is current on this thread.
CUcontext &currentContext();
bool &isCapturingOnThisThread();

template <typename... Args>
void require(bool holds, fmt::format_string<Args...> rule, Args &&...args) {
  if (!holds)
    throw Fault(rule, std::forward<Args>(args)...);
}

/// Runs the body of an API call that needs a current context. On a Fault, prints it and returns
/// an error. A call that waits for stalled work would never return, so it ends the process.
CUresult runDriverCall(const char *function, const std::function<void(Machine &)> &body);

/// The same for a call of another library. Returns whether it succeeded.
inline bool runApiCall(const char *function, const std::function<void(Machine &)> &body) {
  return runDriverCall(function, body) == CUDA_SUCCESS;
}

} // namespace kiln::standin
