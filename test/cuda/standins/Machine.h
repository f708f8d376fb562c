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

/// A stream's queue. Work runs as late as possible, when the host or a running stream waits for it,
/// so a missing synchronization always reads stale memory.
struct StreamQueue {
  void runUntil(uint64_t position);
  void finish() { runUntil(end()); }
  uint64_t end() const { return done + pending.size(); }

  std::deque<Work> pending;
  uint64_t done = 0;
  /// Receives the work while the stream is being captured into a graph.
  std::optional<std::vector<Work>> capture;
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
/// false.
bool runApiCall(const char *function, const std::function<void(Machine &)> &body);

/// The same for a driver API call, with a CUresult.
CUresult runDriverCall(const char *function, const std::function<void(Machine &)> &body);

} // namespace kiln::standin
