// Calls a program's entry points. Each stream has its own working memory.
#pragma once

#include "runtime/device/Device.h"

#include <span>
#include <type_traits>

namespace kiln {

/// One thread at a time may use a stream, and any call may choose either Parallelism. Memory is
/// committed as it is touched, so an idle stream costs little. The arena is reused within a call:
/// write every input before each call, and read the outputs before writing the next inputs.
class Stream {
public:
  /// Called after each launch, and before the next, with its index in the entry point.
  using Observer = std::function<void(size_t launch)>;

  explicit Stream(Device &device);

  /// Sets the row count of every row space whose formula reads this input size. Throws if a count
  /// exceeds its bound. All counts start at zero.
  void setSize(pef::InputSize input, int64_t size);

  /// Sets the row count of Program.spaces[space] directly, and updates the counts of its windows.
  void setRows(size_t space, int64_t count);

  /// The row count of each of Program.spaces.
  std::span<const int64_t> rows() const { return queue->rows(); }

  /// The current rows of any port, whether or not it has a role.
  std::span<std::byte> bytesOf(const pef::PortT &port) const;

  /// The current rows of an input port, or an empty span if the entry point has no such port.
  /// T is float or int32_t.
  template <typename T>
  std::span<T> input(pef::EntryRole entry, pef::PortRole port) {
    return typed<T>(portBytes(entry, port, /*isInput=*/true, elementTypeOf<T>()));
  }

  template <typename T>
  std::span<T> input(const pef::PortT &port) {
    return typed<T>(bytesOf(port));
  }

  /// Sets a scalar input port, if the entry point has it.
  void setScalar(pef::EntryRole entry, pef::PortRole port, float value) {
    std::ranges::fill(input<float>(entry, port), value);
  }

  /// The value of a scalar output port, which must exist.
  float scalar(pef::EntryRole entry, pef::PortRole port) const;

  /// The current rows of an output port, which must exist.
  template <typename T>
  std::span<const T> output(pef::EntryRole entry, pef::PortRole port) const {
    return typed<const T>(portBytes(entry, port, /*isInput=*/false, elementTypeOf<T>()));
  }

  template <typename T>
  std::span<const T> output(const pef::PortT &port) const {
    return typed<const T>(bytesOf(port));
  }

  /// Runs the entry point's launches in order and waits for them. On a CPU this flushes denormals
  /// to zero and allocates nothing.
  void call(size_t entry, Parallelism parallelism, const Observer &observer = nullptr) {
    call(entry, CallPart::Whole, parallelism, observer);
  }
  void call(pef::EntryRole entry, Parallelism parallelism, const Observer &observer = nullptr) {
    call(pef::requireEntry(device.program(), entry), parallelism, observer);
  }

  /// Runs a part of the entry point. Only that part's ports have to be written, and can be read.
  void call(size_t entry, CallPart part, Parallelism parallelism,
            const Observer &observer = nullptr);

  /// Runs a single launch, for a caller that has work to do between launches. The launch is skipped
  /// if it depends on an empty row space.
  void launch(size_t entry, size_t index, Parallelism parallelism);

  /// The tasks into which this many threads would divide a launch that has just run. Nothing for a
  /// collective, on a GPU, or if the kernel is too old to tell.
  std::optional<int64_t> countTasks(size_t entry, size_t index, int threads) const {
    return queue->countTasks(entry, index, threads);
  }

  /// Commits the working memory and the device's state now, so that a machine with too little
  /// memory fails before the first step, and no step waits for a page fault.
  void commitMemory() { queue->commitMemory(); }

  /// Returns the working memory to the system until it is next touched.
  void releaseMemory() { queue->releaseMemory(); }

  /// All the planned bytes of Program.buffers[index]. On a GPU the result is a host copy, which is
  /// valid until the next call of this method.
  std::span<const std::byte> buffer(size_t index) const { return queue->buffer(index); }

  /// Gives the launches the host address of a Checkpoint buffer. Null detaches the buffer. In an
  /// Autograd program it also takes a master or a gradient, in the memory of the device itself.
  void attach(size_t index, const std::byte *address) { queue->attach(index, address); }

private:
  template <typename T>
  static constexpr pef::ElementType elementTypeOf() {
    static_assert(std::is_same_v<T, float> || std::is_same_v<T, int32_t>);
    return std::is_same_v<T, float> ? pef::ElementType::F32 : pef::ElementType::I32;
  }

  template <typename T>
  static std::span<T> typed(std::span<std::byte> bytes) {
    return {reinterpret_cast<T *>(bytes.data()), bytes.size() / sizeof(T)};
  }

  std::span<std::byte> portBytes(pef::EntryRole entry, pef::PortRole role, bool isInput,
                                 pef::ElementType type) const;

  void addKernelTime(size_t entry, size_t index, std::chrono::nanoseconds elapsed) const;

  Device &device;
  std::unique_ptr<Queue> queue;
};

} // namespace kiln
