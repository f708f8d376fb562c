// Evaluates row counts, finds ports by their roles, and times launches.
#include "runtime/device/Stream.h"

#include "runtime/base/Error.h"
#include "runtime/device/KernelTimes.h"
#include "runtime/pef/Signature.h"

#include <utility>

namespace kiln {

Stream::Stream(Device &device) : device(device) {
  if (!device.hasWeights && device.program().weights_bytes > 0 &&
      !pef::isAutograd(device.program()))
    throw failure("a stream was made before its device had weights");
  queue = device.backend->makeQueue();
  setSize(pef::InputSize::None, 0);
}

void Stream::setSize(pef::InputSize input, int64_t size) {
  const pef::Tables<pef::RowSpaceT> &spaces = device.program().spaces;
  for (size_t i = 0; i < spaces.size(); ++i)
    if (spaces[i]->count && spaces[i]->count->input() == input)
      setRows(i, pef::evaluate(*spaces[i]->count, size));
}

void Stream::setRows(size_t space, int64_t count) {
  const pef::Tables<pef::RowSpaceT> &spaces = device.program().spaces;
  if (int64_t bound = spaces[space]->bound; count < 0 || count > bound)
    throw badInput("{} {} do not fit in one call: the artifact takes {}", count,
                   spaces[space]->name, bound);
  queue->setRows(space, count);
  for (size_t i = 0; i < spaces.size(); ++i)
    if (const pef::RowSpaceT &window = *spaces[i]; std::cmp_equal(window.parent, space))
      queue->setRows(i, std::clamp<int64_t>(count - window.first_row, 0, window.bound));
}

float Stream::scalar(pef::EntryRole entry, pef::PortRole port) const {
  std::span<const float> values = output<float>(entry, port);
  if (values.size() != 1)
    throw badInput("the artifact's port '{}' is not a scalar", pef::nameOf(port));
  return values.front();
}

std::span<std::byte> Stream::portBytes(pef::EntryRole entry, pef::PortRole role, bool isInput,
                                       pef::ElementType type) const {
  const pef::ProgramT &program = device.program();
  const pef::EntryPointT &point = *program.entry_points[pef::requireEntry(program, entry)];
  const pef::PortT *port = pef::findRole(isInput ? point.inputs : point.outputs, role);
  if (!port && isInput)
    return {};
  if (!port)
    throw badInput("the artifact's entry point '{}' has no output '{}'", point.name,
                   pef::nameOf(role));
  const pef::BufferT &buffer = *program.buffers[port->buffer];
  if (buffer.type != type)
    throw badInput("the artifact's port '{}' holds {}, not {}", port->name,
                   EnumNameElementType(buffer.type), EnumNameElementType(type));
  return bytesOf(*port);
}

std::span<std::byte> Stream::bytesOf(const pef::PortT &port) const {
  const pef::BufferT &buffer = *device.program().buffers[port.buffer];
  uint64_t rowBytes = *pef::elementCount(buffer.shape) * pef::elementBytes(buffer.type);
  return queue->port(port.buffer).first(rowBytes * (buffer.space < 0 ? 1 : rows()[buffer.space]));
}

void Stream::addKernelTime(size_t entry, size_t index, std::chrono::nanoseconds elapsed) const {
  const pef::LaunchT &planned = *device.program().entry_points[entry]->launches[index];
  if (device.kernelTimes && !planned.collective)
    device.kernelTimes->add(planned.kernel, elapsed);
}

void Stream::launch(size_t entry, size_t index, Parallelism parallelism) {
  if (queue->skips(*device.program().entry_points[entry]->launches[index]))
    return;
  auto start = std::chrono::steady_clock::now();
  queue->launch(entry, index, parallelism);
  addKernelTime(entry, index, std::chrono::steady_clock::now() - start);
}

void Stream::call(size_t entry, CallPart part, Parallelism parallelism, const Observer &observer) {
  if (observer) {
    queue->sendInputs(entry, part);
    auto [first, end] = launchesOf(*device.program().entry_points[entry], part);
    for (size_t i = first; i < end; ++i) {
      launch(entry, i, parallelism);
      observer(i);
    }
    return queue->fetchOutputs(entry, part);
  }
  LaunchTimer timer = device.callHook ? device.callHook(*this, entry, parallelism) : nullptr;
  if (!timer && !device.kernelTimes)
    return queue->call(entry, part, parallelism);
  queue->timeCall(entry, part, parallelism, [&](size_t index, std::chrono::nanoseconds elapsed) {
    addKernelTime(entry, index, elapsed);
    if (timer)
      timer(index, elapsed);
  });
}

} // namespace kiln
