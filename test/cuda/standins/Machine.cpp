// Orders the machine's work, and reports its faults.
#include "test/cuda/standins/Machine.h"

#include <cstdio>
#include <cstdlib>
#include <filesystem>

namespace kiln::standin {

int64_t setting(const char *name, int64_t otherwise) {
  const char *text = std::getenv(fmt::format("KILN_STANDIN_{}", name).c_str());
  return text ? std::stoll(text) : otherwise;
}

Machine &Machine::get() {
  static Machine machine;
  return machine;
}

CUcontext &currentContext() {
  static thread_local CUcontext context = nullptr;
  return context;
}

bool &isCapturingOnThisThread() {
  static thread_local bool isCapturing = false;
  return isCapturing;
}

void StreamQueue::runUntil(uint64_t position) {
  while (done < position) {
    Work work = std::move(pending.front());
    pending.pop_front();
    ++done;
    try {
      work();
    } catch (const Stalled &) {
      pending.push_front(std::move(work));
      --done;
      throw;
    } catch (const Fault &) {
      Machine::get().hasStickyError = true;
      throw;
    }
  }
}

bool StreamQueue::tryUntil(uint64_t position) {
  try {
    runUntil(position);
    return true;
  } catch (const Stalled &) {
    return false;
  }
}

StreamQueue &Machine::queueOf(CUstream stream) {
  for (auto &[handle, queue] : streams)
    if (handle == stream)
      return *queue;
  throw Fault("the stream is the default one, or does not exist");
}

void Machine::enqueue(CUstream stream, Work work) {
  StreamQueue &queue = queueOf(stream);
  if (queue.capture) {
    queue.isCaptureInvalidated |= --launchesUntilSynchronize == 0;
    if (queue.isCaptureInvalidated)
      throw InvalidatedCapture();
    return queue.capture->push_back(std::move(work));
  }
  // A launch blocks while the driver's queue is full.
  if (constexpr uint64_t capacity = 1024; queue.pending.size() >= capacity)
    queue.runUntil(queue.end() - capacity + 1);
  queue.pending.push_back(std::move(work));
}

void Machine::log(std::string_view line) const {
  static std::FILE *const file = [] {
    const char *path = std::getenv("KILN_STANDIN_LOG");
    return path ? std::fopen(path, "ae") : nullptr;
  }();
  if (!file)
    return;
  // One write for each line, since several ranks may share the file.
  fmt::print(file, "{{\"device\": {}, {}}}\n", device, line);
  std::fflush(file);
}

CUresult runDriverCall(const char *function, const std::function<void(Machine &)> &body) {
  Machine &machine = Machine::get();
  std::scoped_lock lock(machine.mutex);
  static const char *const faultFile = std::getenv("KILN_STANDIN_FAULT_FILE");
  machine.hasStickyError |= faultFile && std::filesystem::exists(faultFile);
  if (machine.hasStickyError)
    return CUDA_ERROR_LAUNCH_FAILED;
  try {
    require(currentContext() && machine.device >= 0, "no context is current on this thread");
    body(machine);
    return CUDA_SUCCESS;
  } catch (const Fault &fault) {
    fmt::print(stderr, "stand-in: {}: {}\n", function, fault.what());
    return machine.hasStickyError ? CUDA_ERROR_LAUNCH_FAILED : CUDA_ERROR_INVALID_VALUE;
  } catch (const InvalidatedCapture &) {
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  } catch (const Stalled &) {
    fmt::print(stderr, "stand-in: {} would wait forever for a collective\n", function);
    std::abort();
  }
}

} // namespace kiln::standin
