// Gives each rank's `bind` its share of every parameter.
#pragma once

#include "runtime/device/ParameterSource.h"

namespace kiln {

class World;

/// The parameter source for `bind` on rank 0, which is the only rank that opens the checkpoint. The
/// other ranks bind a ShardReceiver. Each shard is sent once, to replica 0, and then broadcast
/// along the data axis.
class ShardSender : public ParameterSource {
public:
  ShardSender(ParameterSource &full, World &world) : full(full), world(world) {}

  void read(const pef::ParameterT &parameter, std::span<float> shard, ThreadPool &pool) override;

private:
  ParameterSource &full;
  World &world;
};

class ShardReceiver : public ParameterSource {
public:
  explicit ShardReceiver(World &world) : world(world) {}

  void read(const pef::ParameterT &parameter, std::span<float> shard, ThreadPool &pool) override;

private:
  World &world;
};

} // namespace kiln
