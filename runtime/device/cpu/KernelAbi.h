// The calling convention of generated CPU kernels. Artifacts depend on it, so it never changes.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace kiln {

/// Between one and `threads` threads each call the kernel once, with the same `arguments`,
/// `nextTask` and `threads`. The kernel cuts its work into tasks and claims them from `nextTask`,
/// which starts at zero, until none is left; it never waits for another thread. `scratch` is the
/// thread's own: Program.scratch_bytes, aligned to a page. The arena and the weights start on a
/// page, but a Checkpoint buffer is aligned to 4 bytes only.
using KernelFunction = void (*)(const int64_t *arguments, std::atomic<int64_t> *nextTask,
                                int64_t threads, std::byte *scratch);

/// If `nextTask` starts at this, a kernel has no task to claim, and replaces it with the number of
/// its tasks. A kernel from release 0.1.0 only increments it.
constexpr int64_t taskCountRequest = int64_t{1} << 62;

} // namespace kiln
