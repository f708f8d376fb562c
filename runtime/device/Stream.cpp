// Finds row spaces, entry points and ports by name, and times launches.
#include "runtime/device/Stream.h"

#include "runtime/base/Error.h"
#include "runtime/device/KernelTimes.h"

#include <utility>

namespace kiln {

Stream::Stream(Device &device) : device(device) {
  if (!device.hasWeights && device.program().weights_bytes > 0)
    throw failure("a stream was made before its device had weights");
  queue = device.backend->makeQueue();
}

void Stream::setRows(std::string_view space, int64_t count) {
  const pef::Tables<pef::RowSpaceT> &spaces = device.program().spaces;
  std::optional<size_t> index = pef::indexOf(spaces, space);
  if (!index || spaces[*index]->parent >= 0)
    throw badInput("the artifact has no row space '{}'", space);
  int64_t bound = spaces[*index]->bound;
  if (count < 0 || count > bound)
    throw badInput("{} {} do not fit in one call: the artifact takes {}", count, space, bound);
  queue->setRows(*index, count);
  for (size_t i = 0; i < spaces.size(); ++i)
    if (const pef::RowSpaceT &window = *spaces[i]; std::cmp_equal(window.parent, *index))
      queue->setRows(i, std::clamp<int64_t>(count - window.first_row, 0, window.bound));
}

float Stream::scalar(std::string_view entry, std::string_view port) const {
  std::span<const float> values = output<float>(entry, port);
  if (values.size() != 1)
    throw badInput("the artifact's port '{}' is not a scalar", port);
  return values.front();
}

size_t Stream::entryIndex(std::string_view entry) const {
  if (std::optional<size_t> index = pef::indexOf(device.program().entry_points, entry))
    return *index;
  throw badInput("the artifact has no entry point '{}'", entry);
}

std::span<std::byte> Stream::portBytes(std::string_view entry, std::string_view name, bool isInput,
                                       pef::ElementType type) const {
  const pef::EntryPointT &point = *device.program().entry_points[entryIndex(entry)];
  const pef::PortT *port = pef::findNamed(isInput ? point.inputs : point.outputs, name);
  if (!port && isInput)
    return {};
  if (!port)
    throw badInput("the artifact's entry point '{}' has no output '{}'", entry, name);
  const pef::BufferT &buffer = *device.program().buffers[port->buffer];
  if (buffer.type != type)
    throw badInput("the artifact's port '{}' holds {}, not {}", name,
                   EnumNameElementType(buffer.type), EnumNameElementType(type));
  return bytesOf(*port);
}

std::span<std::byte> Stream::bytesOf(const pef::PortT &port) const {
  const pef::BufferT &buffer = *device.program().buffers[port.buffer];
  uint64_t rowBytes = *pef::elementCount(buffer.shape) * pef::elementBytes(buffer.type);
  return queue->port(port.buffer).first(rowBytes * (buffer.space < 0 ? 1 : rows()[buffer.space]));
}

void Stream::launch(size_t entry, size_t index, Parallelism parallelism) {
  const pef::LaunchT &planned = *device.program().entry_points[entry]->launches[index];
  if (queue->skips(planned))
    return;
  auto start = std::chrono::steady_clock::now();
  queue->launch(entry, index, parallelism);
  if (device.kernelTimes && !planned.collective)
    device.kernelTimes->add(planned.kernel, std::chrono::steady_clock::now() - start);
}

void Stream::call(std::string_view entry, Parallelism parallelism, const Observer &observer) {
  size_t index = entryIndex(entry);
  if (!observer && device.watcher)
    return call(entry, parallelism, device.watcher(*this, index, parallelism));
  if (!observer && !device.kernelTimes)
    return queue->call(index, parallelism);
  queue->sendInputs(index);
  for (size_t i = 0; i < device.program().entry_points[index]->launches.size(); ++i) {
    auto start = std::chrono::steady_clock::now();
    launch(index, i, parallelism);
    if (observer)
      observer(i, std::chrono::steady_clock::now() - start);
  }
  queue->fetchOutputs(index);
}

} // namespace kiln
