// A communicator expects the ranks' shards to be contiguous, one after another. If a tensor
// interleaves them, or its last shard is padded, they pass through a staging buffer that the
// compiler has planned.
#include "runtime/device/collectives/Collectives.h"

#include "runtime/pef/Sharding.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

/// A buffer's current elements, viewed as segments that each span the split dimension.
struct Operand {
  float *data;
  size_t segments, length;

  size_t count() const { return segments * length; }
};

/// Calls `copy` for each rank with its columns in the full tensor and its slot in the staging
/// buffer.
void forEachShard(const Operand &full, const Operand &shard, float *staged, int ranks, auto copy) {
  for (size_t rank = 0, first = 0; std::cmp_less(rank, ranks) && first < full.length;
       ++rank, first += shard.length)
    copy(full.data + first, staged + rank * shard.count(),
         std::min(shard.length, full.length - first));
}

void allGather(const Operand &shard, const Operand &full, float *staged, bool isWait,
               Communicator &ranks) {
  if (!isWait)
    return ranks.startAllGather(shard.data, staged ? staged : full.data, shard.count());
  if (staged)
    forEachShard(full, shard, staged, ranks.size(), [&](float *columns, float *slot, size_t count) {
      ranks.copyRows(slot, shard.length, columns, full.length, shard.segments, count);
    });
}

void startReduceScatter(const Operand &full, const Operand &shard, float *staged,
                        Communicator &ranks) {
  if (staged)
    forEachShard(full, shard, staged, ranks.size(), [&](float *columns, float *slot, size_t count) {
      ranks.copyRows(columns, full.length, slot, shard.length, shard.segments, count);
    });
  ranks.startReduceScatter(staged ? staged : full.data, shard.data, shard.count());
}

} // namespace

void runCollective(const pef::ProgramT &program, const pef::LaunchT &launch,
                   std::span<const int64_t> rows, std::span<const std::byte *const> addresses,
                   Communicator &communicator) {
  const pef::CollectiveT &collective = *launch.collective;
  auto operand = [&](size_t position) -> Operand {
    int64_t index = launch.arguments[position].value();
    const pef::BufferT &buffer = *program.buffers[index];
    auto [segments, length] =
        pef::splitExtents(buffer, collective.dimension, buffer.space < 0 ? 1 : rows[buffer.space]);
    return {reinterpret_cast<float *>(const_cast<std::byte *>(addresses[index])), segments, length};
  };
  size_t count = launch.arguments.size();
  auto staged = [&] { return count > 2 ? operand(2).data : nullptr; };

  if (collective.is_wait)
    communicator.wait();
  if (collective.kind == pef::CollectiveKind::AllGather)
    return allGather(operand(0), operand(1), staged(), collective.is_wait, communicator);
  if (collective.is_wait)
    return;
  if (collective.kind == pef::CollectiveKind::ReduceScatter)
    return startReduceScatter(operand(0), operand(1), staged(), communicator);
  for (size_t i = 0; i < count / 2; ++i)
    communicator.startAllReduce(operand(i).data, operand(count / 2 + i).data, operand(i).count());
}

} // namespace kiln
