// Gives a GPU an entry point's launches: one by one the first time that a bucket is met, which
// also chooses its matmuls' algorithms, and as graphs from then on.
#include "runtime/device/collectives/Exchange.h"
#include "runtime/device/cuda/CudaQueue.h"

#include <cstring>

namespace kiln {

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
  stream.finish();
}

/// Returns null if this call should run without graphs.
std::vector<cuda::Graph> *CudaQueue::graphsFor(size_t entry) {
  auto &[spaces, graphs] = graphCaches[entry];
  std::vector<int64_t> bucket;
  bucket.reserve(spaces.size());
  for (size_t space : spaces)
    bucket.push_back(counts[space] == 0 ? 0 : filled[space]);
  if (auto found = graphs.find(bucket); found != graphs.end())
    return &found->second;
  if (graphs.size() < maxCapturedBuckets)
    graphs.try_emplace(bucket);
  return nullptr;
}

void CudaQueue::call(size_t entry, Parallelism) {
  sendInputs(entry);
  std::vector<cuda::Graph> *graphs = graphsFor(entry);
  size_t segments = 0;
  std::vector<const pef::LaunchT *> segment;
  auto enqueueSegment = [&] {
    for (const pef::LaunchT *launch : segment)
      enqueue(*launch);
  };
  auto endSegment = [&] {
    if (graphs && !segment.empty()) {
      if (segments == graphs->size())
        graphs->push_back(stream.capture(enqueueSegment));
      stream.launch((*graphs)[segments++]);
    } else {
      enqueueSegment();
    }
    segment.clear();
  };

  for (const auto &launch : program.entry_points[entry]->launches) {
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
  fetchOutputs(entry);
}

} // namespace kiln
