// Lays out a stream's buffers on the GPU, copies its ports to and from the host, and runs its
// launches. The first call in a bucket enqueues them one by one, which also selects the matmul
// algorithms. Later calls replay CUDA graphs.
#include "runtime/device/cuda/CudaQueue.h"

#include "runtime/device/cuda/Buckets.h"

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
    else if (buffer.storage != pef::Storage::Checkpoint)
      addresses[i] = backend.addressOf(buffer);
  }
  uploadArgumentTables();
  sendRows();
  stream.finish();
}

void CudaQueue::releaseMemory() {
  backend.gpu.makeCurrent();
  for (GraphCache &entry : graphCaches)
    entry.graphs.clear();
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

void CudaQueue::sendInputs(size_t entry) {
  resume();
  sendRows();
  for (const auto &input : program.entry_points[entry]->inputs) {
    std::span<std::byte> bytes = portRows(*input, filled);
    std::ranges::fill(bytes.subspan(portRows(*input, counts).size()), std::byte{0});
    stream.upload(addresses[input->buffer], bytes);
  }
}

void CudaQueue::fetchOutputs(size_t entry) {
  for (const auto &output : program.entry_points[entry]->outputs)
    stream.download(portRows(*output, counts), addresses[output->buffer]);
  stream.finish();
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
  if (!address) {
    attached.erase(index);
    addresses[index] = 0;
  } else if (uint64_t size = program.buffers[index]->size; !attached.contains(index)) {
    addresses[index] = attached.emplace(index, size).first->second.address();
    stream.upload(addresses[index], {address, size});
    stream.finish();
  }
}

} // namespace kiln
