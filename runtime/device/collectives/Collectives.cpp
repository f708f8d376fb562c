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
  std::byte *data;
  pef::ElementType type;
  size_t segments, length;

  size_t count() const { return segments * length; }
  size_t segmentBytes() const { return length * pef::elementBytes(type); }
};

/// Calls `copy` for each rank with its columns in the full tensor, its slot in the staging buffer,
/// and the bytes of those columns.
void forEachShard(const Operand &full, const Operand &shard, std::byte *staged, int ranks,
                  auto copy) {
  size_t whole = full.segmentBytes(), part = shard.segmentBytes();
  for (size_t rank = 0, first = 0; std::cmp_less(rank, ranks) && first < whole;
       ++rank, first += part)
    copy(full.data + first, staged + rank * shard.segments * part, std::min(part, whole - first));
}

void allGather(const Operand &shard, const Operand &full, std::byte *staged, bool isWait,
               Communicator &ranks) {
  if (!isWait)
    return ranks.startAllGather(shard.data, staged ? staged : full.data, shard.count(), shard.type);
  if (staged)
    forEachShard(full, shard, staged, ranks.size(), [&](auto *columns, auto *slot, size_t bytes) {
      ranks.copyRows(slot, shard.segmentBytes(), columns, full.segmentBytes(), shard.segments,
                     bytes);
    });
}

void startReduceScatter(const Operand &full, const Operand &shard, std::byte *staged,
                        Communicator &ranks) {
  if (staged)
    forEachShard(full, shard, staged, ranks.size(), [&](auto *columns, auto *slot, size_t bytes) {
      ranks.copyRows(columns, full.segmentBytes(), slot, shard.segmentBytes(), shard.segments,
                     bytes);
    });
  ranks.startReduceScatter(staged ? staged : full.data, shard.data, shard.count(), shard.type);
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
    return {const_cast<std::byte *>(addresses[index]), buffer.type, segments, length};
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
    communicator.startAllReduce(operand(i).data, operand(count / 2 + i).data, operand(i).count(),
                                operand(i).type);
}

} // namespace kiln
