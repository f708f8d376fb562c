// The sizes of shards, and the check that a collective's buffers have them.
#include "runtime/pef/Sharding.h"

#include <fmt/format.h>

#include <algorithm>

namespace kiln::pef {

std::string formatMesh(const ProgramT &program) {
  return fmt::format("{} rank{} (tensor {} x data {}{})", rankCount(program),
                     rankCount(program) == 1 ? "" : "s", program.tensor_ranks, program.data_ranks,
                     program.shards_optimizer ? ", with a sharded optimizer" : "");
}

std::vector<int64_t> shardShape(const ProgramT &program, const ParameterT &parameter) {
  std::vector<int64_t> shape = parameter.shape;
  if (int32_t split = parameter.split_dimension; split >= 0)
    shape[split] = (shape[split] + program.tensor_ranks - 1) / program.tensor_ranks;
  return shape;
}

std::pair<uint64_t, uint64_t> splitExtents(const std::vector<int64_t> &shape, size_t dimension) {
  std::pair<uint64_t, uint64_t> extents{1, 1};
  for (size_t i = 0; i < shape.size(); ++i)
    (i < dimension ? extents.first : extents.second) *= shape[i];
  return extents;
}

std::pair<uint64_t, uint64_t> splitExtents(const BufferT &buffer, size_t dimension, uint64_t rows) {
  if (buffer.space < 0)
    return splitExtents(buffer.shape, dimension);
  auto extents = splitExtents(buffer.shape, std::max<size_t>(dimension, 1) - 1);
  (dimension == 0 ? extents.second : extents.first) *= rows;
  return extents;
}

static uint64_t boundOf(const ProgramT &program, const BufferT &buffer) {
  return buffer.space < 0 ? 1 : program.spaces[buffer.space]->bound;
}

uint64_t bytesSent(const ProgramT &program, const LaunchT &launch) {
  const CollectiveT &collective = *launch.collective;
  uint64_t ranks = rankCount(program, collective.axis), bytes = 0;
  auto sizeOf = [&](size_t i) { return program.buffers[launch.arguments[i].value()]->size; };
  if (collective.is_wait)
    return 0;
  if (collective.kind != CollectiveKind::AllReduce)
    return (ranks - 1) * sizeOf(collective.kind == CollectiveKind::AllGather ? 0 : 1);
  for (size_t i = 0; i < launch.arguments.size() / 2; ++i)
    bytes += sizeOf(i);
  return 2 * bytes * (ranks - 1) / ranks;
}

bool hasNarrowCollective(const ProgramT &program) {
  auto isNarrow = [&](const auto &launch) {
    return launch->collective &&
           program.buffers[launch->arguments[0].value()]->type != ElementType::F32;
  };
  return std::ranges::any_of(program.entry_points, [&](const auto &entry) {
    return std::ranges::any_of(entry->launches, isNarrow);
  });
}

std::string_view findCollectiveError(const ProgramT &program, const LaunchT &launch) {
  const CollectiveT &collective = *launch.collective;
  if (collective.kind > CollectiveKind::MAX || collective.axis > MeshAxis::MAX ||
      rankCount(program, collective.axis) < 2)
    return "has a collective of an unknown kind, or along an axis of one rank";

  std::vector<const BufferT *> buffers;
  for (const Argument &argument : launch.arguments) {
    if (argument.kind() != ArgumentKind::Buffer)
      return "passes a collective something other than a buffer";
    const BufferT &buffer = *buffers.emplace_back(program.buffers[argument.value()].get());
    uint64_t rows = boundOf(program, buffer);
    bool isNarrow = buffer.type == ElementType::BF16 || buffer.type == ElementType::F16;
    bool hasType = buffer.type == ElementType::F32 || (isNarrow && isCuda(program));
    if (!hasType || buffer.type != buffers[0]->type || buffer.storage == Storage::Checkpoint ||
        (buffer.storage == Storage::Weights && !isTraining(program)) || rows == 0 ||
        *elementCount(buffer.shape) > buffer.size / elementBytes(buffer.type) / rows)
      return "passes a collective a buffer that it cannot use";
  }

  constexpr std::string_view mismatch = "has a collective whose buffers do not match";
  size_t count = buffers.size();
  if (collective.kind == CollectiveKind::AllReduce) {
    auto areAlike = [](auto *a, auto *b) { return a->shape == b->shape && a->space == b->space; };
    bool match = count % 2 == 0 && std::equal(buffers.begin(), buffers.begin() + count / 2,
                                              buffers.begin() + count / 2, areAlike);
    return match ? "" : mismatch;
  }
  if (count != 2 && count != 3)
    return mismatch;
  bool gathers = collective.kind == CollectiveKind::AllGather;
  const BufferT &shard = *buffers[gathers ? 0 : 1], &full = *buffers[gathers ? 1 : 0];
  auto [segments, length] = splitExtents(shard, collective.dimension, boundOf(program, shard));
  auto fullExtents = splitExtents(full, collective.dimension, boundOf(program, full));
  uint64_t ranks = rankCount(program, collective.axis);
  bool fits = shard.space == full.space && segments == fullExtents.first &&
              (count == 3 ? buffers[2]->size / elementBytes(shard.type) / ranks >= segments * length
                          : segments == 1 && fullExtents.second / ranks == length);
  return fits ? "" : mismatch;
}

} // namespace kiln::pef
