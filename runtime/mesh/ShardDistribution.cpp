// Rank 0 sends each share once, to the first replica, and the data axis spreads it from there.
#include "runtime/mesh/ShardDistribution.h"

#include "runtime/device/Shards.h"
#include "runtime/mesh/World.h"

#include <algorithm>

namespace kiln {

void ShardSender::read(const pef::ParameterT &parameter, std::span<float> share, ThreadPool &pool) {
  WholeParameter all(whole, parameter, pool);
  for (int rank = world.peers().tensor.size() - 1; rank >= 0; --rank) {
    all.copyShard(rank, share);
    if (rank > 0)
      world.everyone().send(rank, std::as_bytes(share));
  }
  world.peers().data.broadcast(std::as_writable_bytes(share));
}

void ShardReceiver::read(const pef::ParameterT &, std::span<float> share, ThreadPool &) {
  std::span<std::byte> bytes = std::as_writable_bytes(share);
  if (world.peers().data.rank() == 0)
    std::ranges::copy(world.everyone().receive(0), bytes.begin());
  world.peers().data.broadcast(bytes);
}

} // namespace kiln
