// A communicator expects the ranks' shards to be contiguous, one after another. If a tensor
// interleaves them, or its last shard is padded, they pass through a staging buffer that the
// compiler has planned.
#include "runtime/device/collectives/Exchange.h"

#include "runtime/pef/Sharding.h"

#include <algorithm>
#include <utility>

namespace kiln {
namespace {

/// A buffer's current elements, viewed as segments that each span the split dimension.
struct Operand {
  float *data;
  size_t stretches, length;

  size_t count() const { return stretches * length; }
};

/// Calls `copy` for each rank with its columns in the full tensor and its slot in the staging
/// buffer.
void forEachShard(const Operand &whole, const Operand &share, float *staged, int ranks, auto copy) {
  for (size_t rank = 0, first = 0; std::cmp_less(rank, ranks) && first < whole.length;
       ++rank, first += share.length)
    copy(whole.data + first, staged + rank * share.count(),
         std::min(share.length, whole.length - first));
}

void allGather(const Operand &share, const Operand &whole, float *staged, bool isWait,
               Communicator &ranks) {
  if (!isWait)
    return ranks.startAllGather(share.data, staged ? staged : whole.data, share.count());
  if (staged)
    forEachShard(whole, share, staged, ranks.size(), [&](float *columns, float *own, size_t count) {
      ranks.copyRows(own, share.length, columns, whole.length, share.stretches, count);
    });
}

void startReduceScatter(const Operand &whole, const Operand &share, float *staged,
                        Communicator &ranks) {
  if (staged)
    forEachShard(whole, share, staged, ranks.size(), [&](float *columns, float *own, size_t count) {
      ranks.copyRows(columns, whole.length, own, share.length, share.stretches, count);
    });
  ranks.startReduceScatter(staged ? staged : whole.data, share.data, share.count());
}

} // namespace

void exchange(const pef::ProgramT &program, const pef::LaunchT &launch,
              std::span<const int64_t> rows, std::span<const std::byte *const> addresses,
              Communicator &communicator) {
  const pef::CollectiveT &collective = *launch.collective;
  auto operand = [&](size_t position) -> Operand {
    int64_t index = launch.arguments[position].value();
    const pef::BufferT &buffer = *program.buffers[index];
    auto [stretches, length] =
        pef::splitExtents(buffer, collective.dimension, buffer.space < 0 ? 1 : rows[buffer.space]);
    return {reinterpret_cast<float *>(const_cast<std::byte *>(addresses[index])), stretches,
            length};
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
