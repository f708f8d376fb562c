// Lays out a stream's buffers on the GPU, copies its ports to and from the host, and runs its
// launches. The first call in a bucket enqueues them one by one, which also selects the matmul
// algorithms. Later calls replay CUDA graphs.
#include "runtime/device/cuda/CudaQueue.h"

#include "runtime/device/collectives/Collectives.h"
#include "runtime/device/cuda/Buckets.h"
#include "runtime/pef/Signature.h"

#include <cstring>
#include <utility>

namespace kiln {

std::unique_ptr<Queue> CudaBackend::makeQueue() {
  gpu.makeCurrent();
  return std::make_unique<CudaQueue>(*this);
}

CudaQueue::CudaQueue(CudaBackend &backend)
    : Queue(backend.program), backend(backend),
      rowCounts(program.spaces.size() * sizeof(RowCounts)),
      stagedRowCounts(program.spaces.size() * sizeof(RowCounts)),
      addresses(program.buffers.size()) {
  for (const auto &entry : program.entry_points)
    graphCaches.push_back({spacesOf(*entry, program)});
  resume();
}

void CudaQueue::resume() {
  backend.gpu.makeCurrent();
  if (arena)
    return;
  arena.emplace(program.arena_bytes);
  for (size_t i = 0; i < addresses.size(); ++i) {
    const pef::BufferT &buffer = *program.buffers[i];
    if (buffer.storage == pef::Storage::Arena)
      addresses[i] = arena->address() + buffer.offset;
    else if (buffer.storage != pef::Storage::Checkpoint && !addresses[i])
      addresses[i] = backend.addressOf(buffer);
  }
  uploadArgumentTables();
  sendRows();
  stream.finish();
}

void CudaQueue::dropGraphs() {
  for (GraphCache &entry : graphCaches)
    entry.graphs.clear();
}

void CudaQueue::releaseMemory() {
  backend.gpu.makeCurrent();
  dropGraphs();
  arena.reset();
}

void CudaQueue::uploadArgumentTables() {
  for (const auto &entry : program.entry_points) {
    for (const auto &launch : entry->launches) {
      if (launch->collective || !program.kernels[launch->kernel]->indirect)
        continue;
      std::vector<uint64_t> words = argumentsOf(*launch);
      cuda::DeviceMemory table(words.size() * sizeof(uint64_t));
      stream.upload(table.address(), std::as_bytes(std::span(words)));
      stream.finish();
      argumentTables[launch.get()] = std::move(table);
    }
  }
}

std::span<std::byte> CudaQueue::port(size_t buffer) {
  if (!stagedPorts.contains(buffer)) {
    backend.gpu.makeCurrent();
    stagedPorts.emplace(buffer, program.buffers[buffer]->size);
  }
  return stagedPorts[buffer].bytes();
}

std::span<std::byte> CudaQueue::portRows(const pef::PortT &named, std::span<const int64_t> rows) {
  const pef::BufferT &buffer = *program.buffers[named.buffer];
  uint64_t size = *pef::elementCount(buffer.shape) * pef::elementBytes(buffer.type) *
                  (buffer.space < 0 ? 1 : rows[buffer.space]);
  return port(named.buffer).first(std::min(size, buffer.size));
}

void CudaQueue::sendRows() {
  filled = filledRows(program, counts);
  auto *staged = reinterpret_cast<RowCounts *>(stagedRowCounts.bytes().data());
  for (size_t i = 0; i < counts.size(); ++i)
    staged[i] = {static_cast<int32_t>(counts[i]), static_cast<int32_t>(filled[i])};
  stream.upload(rowCounts.address(), stagedRowCounts.bytes());
}

void CudaQueue::refreshRoundedWeights() {
  std::optional<size_t> entry = pef::indexOf(program.entry_points, pef::EntryRole::RoundWeights);
  if (!entry)
    return;
  std::scoped_lock lock(backend.roundingMutex);
  if (!backend.areRoundedWeightsStale)
    return;
  for (const auto &launch : program.entry_points[*entry]->launches)
    enqueue(*launch);
  stream.finish();
  backend.areRoundedWeightsStale = false;
}

void CudaQueue::finish() {
  backend.transfers.finish();
  stream.finish();
}

void CudaQueue::sendInputs(size_t entry, CallPart part) {
  resume();
  if (std::exchange(hasMovedBuffers, false)) {
    dropGraphs();
    uploadArgumentTables();
  }
  if (program.entry_points[entry]->role != pef::EntryRole::SelfCheck)
    refreshRoundedWeights();
  sendRows();
  for (const auto &input : program.entry_points[entry]->inputs) {
    if (!isPortOf(part, *input))
      continue;
    std::span<std::byte> bytes = portRows(*input, filled);
    std::ranges::fill(bytes.subspan(portRows(*input, counts).size()), std::byte{0});
    stream.upload(addresses[input->buffer], bytes);
  }
}

void CudaQueue::fetchOutputs(size_t entry, CallPart part) {
  for (const auto &output : program.entry_points[entry]->outputs)
    if (isPortOf(part, *output))
      stream.download(portRows(*output, counts), addresses[output->buffer]);
  finish();
}

std::span<const std::byte> CudaQueue::buffer(size_t index) {
  resume();
  lastBuffer.resize(addresses[index] ? program.buffers[index]->size : 0);
  stream.download(lastBuffer, addresses[index]);
  stream.finish();
  return lastBuffer;
}

void CudaQueue::attach(size_t index, const std::byte *address) {
  backend.gpu.makeCurrent();
  if (pef::Storage storage = program.buffers[index]->storage; storage != pef::Storage::Checkpoint) {
    auto given = reinterpret_cast<cuda::Address>(address);
    hasMovedBuffers |= std::exchange(addresses[index], given) != given;
    // The caller's optimizer may have changed the masters in place.
    backend.areRoundedWeightsStale |= storage == pef::Storage::Weights;
  } else if (!address) {
    attached.erase(index);
    addresses[index] = 0;
  } else if (uint64_t size = program.buffers[index]->size; !attached.contains(index)) {
    addresses[index] = attached.emplace(index, size).first->second.address();
    stream.upload(addresses[index], {address, size});
    stream.finish();
  }
}

/// The limit is per entry point, and exists because graphs use driver memory. Further buckets run
/// without graphs.
static constexpr size_t maxCapturedBuckets = 256;

std::vector<uint64_t> CudaQueue::argumentsOf(const pef::LaunchT &launch) const {
  std::vector<uint64_t> words;
  for (const pef::Argument &argument : launch.arguments) {
    if (argument.kind() == pef::ArgumentKind::Buffer)
      words.push_back(addresses[argument.value()]);
    else if (argument.kind() == pef::ArgumentKind::Rows)
      words.push_back(rowCounts.address() + argument.value() * sizeof(RowCounts));
    else
      words.push_back(backend.constantOf(argument));
  }
  return words;
}

void CudaQueue::enqueueMatmul(const pef::LaunchT &launch) {
  auto matrix = [&](size_t position) -> cuda::Matrix {
    size_t index = launch.arguments[position].value();
    const pef::BufferT &buffer = *program.buffers[index];
    uint64_t rows = buffer.space < 0 ? buffer.shape.front() : filled[buffer.space];
    return {addresses[index], buffer.type, rows, static_cast<uint64_t>(buffer.shape.back())};
  };
  cuda::Address bias = launch.arguments.size() > 3 ? addresses[launch.arguments[3].value()] : 0;
  matmuls.multiply(*program.kernels[launch.kernel], {matrix(0), matrix(1), matrix(2), bias},
                   stream);
}

void CudaQueue::enqueueCollective(const pef::LaunchT &launch) {
  bool isTensor = launch.collective->axis == pef::MeshAxis::Tensor;
  std::optional<cuda::NcclCommunicator> &ranks = isTensor ? backend.tensorRanks : backend.dataRanks;
  if (!ranks)
    throw failure("the program has a collective along an axis with no other rank");
  ranks->setLaunchStream(stream);
  std::vector<const std::byte *> pointers(addresses.size());
  std::memcpy(static_cast<void *>(pointers.data()), addresses.data(),
              std::span(pointers).size_bytes());
  // The padding rows are sent too, so that they are defined in the result.
  runCollective(program, launch, filled, pointers, *ranks);
}

void CudaQueue::enqueue(const pef::LaunchT &launch) {
  if (launch.collective)
    return enqueueCollective(launch);
  const pef::KernelT &kernel = *program.kernels[launch.kernel];
  if (kernel.matmul)
    return enqueueMatmul(launch);
  std::array<unsigned, 3> grid = {1, 1, 1};
  for (size_t axis = 0; axis < launch.grid.size(); ++axis) {
    const pef::Extent &extent = launch.grid[axis];
    uint64_t rows = extent.space() < 0 ? 1 : filled[extent.space()];
    grid[axis] = (rows * extent.multiplier() + extent.divisor() - 1) / extent.divisor();
  }
  std::vector<uint64_t> parameters = kernel.indirect
                                         ? std::vector<uint64_t>{argumentTables[&launch].address()}
                                         : argumentsOf(launch);
  backend.kernels->launch(launch.kernel, grid, parameters, stream);
}

void CudaQueue::launch(size_t entry, size_t index, Parallelism) {
  resume();
  enqueue(*program.entry_points[entry]->launches[index]);
  finish();
}

/// The host stays ahead of the GPU, so the time between two events is that of the launch alone.
void CudaQueue::timeCall(size_t entry, CallPart part, Parallelism, const LaunchTimer &timer) {
  sendInputs(entry, part);
  const auto &launches = program.entry_points[entry]->launches;
  auto [first, end] = launchesOf(*program.entry_points[entry], part);
  while (timestamps.size() <= end)
    timestamps.emplace_back(cuda::timedEvent);
  stream.record(timestamps[first]);
  for (size_t i = first; i < end; ++i) {
    if (!skips(*launches[i]))
      enqueue(*launches[i]);
    stream.record(timestamps[i + 1]);
  }
  fetchOutputs(entry, part);
  for (size_t i = first; i < end; ++i)
    if (!skips(*launches[i]))
      timer(i, timestamps[i + 1].since(timestamps[i]));
}

/// Returns null if this call should run without graphs.
std::vector<cuda::Graph> *CudaQueue::graphsFor(size_t entry, CallPart part) {
  auto &[spaces, graphs] = graphCaches[entry];
  std::vector<int64_t> bucket = {static_cast<int64_t>(part)};
  for (size_t space : spaces)
    bucket.push_back(counts[space] == 0 ? 0 : filled[space]);
  if (auto found = graphs.find(bucket); found != graphs.end())
    return &found->second;
  if (graphs.size() < maxCapturedBuckets)
    graphs.try_emplace(bucket);
  return nullptr;
}

void CudaQueue::call(size_t entry, CallPart part, Parallelism) {
  sendInputs(entry, part);
  std::vector<cuda::Graph> *graphs = graphsFor(entry, part);
  size_t segments = 0;
  std::vector<const pef::LaunchT *> segment;
  auto enqueueSegment = [&] {
    for (const pef::LaunchT *launch : segment)
      enqueue(*launch);
  };
  auto endSegment = [&] {
    if (segment.empty())
      return;
    if (graphs && segments == graphs->size() && capturesGraphs) {
      if (cuda::Graph graph = stream.capture(enqueueSegment)) {
        graphs->push_back(std::move(graph));
      } else {
        capturesGraphs = false;
        warn("another thread synchronized the GPU while Kiln captured a CUDA graph, so this stream "
             "captures no more graphs and may be slower");
      }
    }
    if (graphs && segments < graphs->size())
      stream.launch((*graphs)[segments]);
    else
      enqueueSegment();
    ++segments;
    segment.clear();
  };

  auto [first, end] = launchesOf(*program.entry_points[entry], part);
  for (const auto &launch :
       std::span(program.entry_points[entry]->launches).subspan(first, end - first)) {
    if (skips(*launch))
      continue;
    if (launch->collective) {
      endSegment();
      enqueueCollective(*launch);
    } else {
      segment.push_back(launch.get());
    }
  }
  endSegment();
  fetchOutputs(entry, part);
}

} // namespace kiln
