// Finds the ranks that hold each chunk: first along the tensor axis, then along the data axis.
#include "runtime/mesh/FullTensors.h"

#include "runtime/pef/Sharding.h"

namespace kiln {
namespace {

/// A tensor is viewed as segments that each span its split dimension. A chunk is either several
/// whole segments or some columns of one.
struct Chunk {
  uint64_t firstSegment, segments, firstColumn, columns;
};

class SplitTensor {
public:
  SplitTensor(DeviceMesh &mesh, const pef::ParameterT &parameter, ParameterRole role)
      : mesh(mesh), program(mesh.program()), parameter(parameter), buffer(parameter.*role),
        isMoment(role == &pef::ParameterT::first_moment ||
                 role == &pef::ParameterT::second_moment) {
    size_t split = std::max(parameter.split_dimension, 0);
    std::tie(segments, length) = pef::splitExtents(parameter.shape, split);
    shardLength = pef::splitExtents(pef::shardShape(program, parameter), split).second;
  }

  /// `visit` gets the chunk, a buffer for it, and the index of its first element in the tensor.
  void forEachChunk(auto visit) const {
    constexpr uint64_t chunkElements = 1 << 20;
    uint64_t step = std::max<uint64_t>(chunkElements / length, 1);
    std::vector<float> elements;
    for (uint64_t segment = 0; segment < segments; segment += step)
      for (uint64_t column = 0; column < length; column += chunkElements) {
        Chunk chunk{segment, std::min(step, segments - segment), column,
                    std::min(chunkElements, length - column)};
        elements.resize(chunk.segments * chunk.columns);
        visit(chunk, std::span(elements), segment * length + column);
      }
  }

  void transfer(const Chunk &chunk, std::span<float> elements, bool isWrite) const {
    bool isSplit = parameter.split_dimension >= 0;
    std::vector<float> local;
    for (uint64_t rank = 0; rank < (isSplit || isWrite ? program.tensor_ranks : 1); ++rank) {
      uint64_t start = isSplit ? rank * shardLength : 0;
      uint64_t begin = std::max(chunk.firstColumn, start);
      uint64_t end = std::min(chunk.firstColumn + chunk.columns, start + shardLength);
      if (begin >= end)
        continue;
      local.assign((chunk.segments - 1) * shardLength + (end - begin), 0);
      auto inChunk = [&](uint64_t i) {
        return &elements[i * chunk.columns + (begin - chunk.firstColumn)];
      };
      for (uint64_t i = 0; isWrite && i < chunk.segments; ++i)
        std::copy_n(inChunk(i), end - begin, &local[i * shardLength]);
      transferLocal(rank, chunk.firstSegment * shardLength + (begin - start), local, isWrite);
      for (uint64_t i = 0; !isWrite && i < chunk.segments; ++i)
        std::copy_n(&local[i * shardLength], end - begin, inChunk(i));
    }
  }

private:
  /// Transfers elements of one tensor rank's shard, which is either replicated or sharded again
  /// along the data axis.
  void transferLocal(uint64_t tensorRank, uint64_t first, std::span<float> elements,
                     bool isWrite) const {
    bool isSharded = isMoment && pef::hasShardedMoments(program, parameter);
    uint64_t held = program.buffers[buffer]->size / sizeof(float);
    first += parameter.first_element;
    for (uint64_t replica = 0; replica < (isSharded || isWrite ? mesh.replicas() : 1); ++replica) {
      uint64_t start = isSharded ? replica * held : 0;
      uint64_t begin = std::max(first, start),
               end = std::min(first + elements.size(), start + held);
      if (begin >= end)
        continue;
      auto rank = static_cast<int>(replica * program.tensor_ranks + tensorRank);
      std::span<float> part = elements.subspan(begin - first, end - begin);
      if (isWrite)
        mesh.write(rank, buffer, begin - start, part);
      else
        mesh.read(rank, buffer, begin - start, part);
    }
  }

  DeviceMesh &mesh;
  const pef::ProgramT &program;
  const pef::ParameterT &parameter;
  size_t buffer;
  bool isMoment;
  uint64_t segments = 0, length = 0, shardLength = 0;
};

} // namespace

void readFullTensor(DeviceMesh &mesh, const pef::ParameterT &parameter, ParameterRole role,
                    const std::function<void(std::span<float>)> &consume) {
  SplitTensor tensor(mesh, parameter, role);
  tensor.forEachChunk([&](const Chunk &chunk, std::span<float> elements, size_t) {
    tensor.transfer(chunk, elements, /*isWrite=*/false);
    consume(elements);
  });
}

void writeFullTensor(DeviceMesh &mesh, const pef::ParameterT &parameter, ParameterRole role,
                     const std::function<void(std::span<float>, size_t)> &produce) {
  SplitTensor tensor(mesh, parameter, role);
  tensor.forEachChunk([&](const Chunk &chunk, std::span<float> elements, size_t first) {
    produce(elements, first);
    tensor.transfer(chunk, elements, /*isWrite=*/true);
  });
}

} // namespace kiln
