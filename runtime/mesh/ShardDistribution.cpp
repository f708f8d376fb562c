// Rank 0 sends each share once, to the first replica, and the data axis spreads it from there.
#include "runtime/mesh/ShardDistribution.h"

#include "runtime/device/Shards.h"
#include "runtime/mesh/World.h"

#include <algorithm>

namespace kiln {

void ShardSender::read(const pef::ParameterT &parameter, std::span<float> shard, ThreadPool &pool) {
  FullParameter all(full, parameter, pool);
  for (int rank = world.peers().tensor.size() - 1; rank >= 0; --rank) {
    all.copyShard(rank, shard);
    if (rank > 0)
      world.allRanks().send(rank, std::as_bytes(shard));
  }
  world.peers().data.broadcast(std::as_writable_bytes(shard));
}

void ShardReceiver::read(const pef::ParameterT &, std::span<float> shard, ThreadPool &) {
  std::span<std::byte> bytes = std::as_writable_bytes(shard);
  if (world.peers().data.rank() == 0)
    std::ranges::copy(world.allRanks().receive(0), bytes.begin());
  world.peers().data.broadcast(bytes);
}

} // namespace kiln
