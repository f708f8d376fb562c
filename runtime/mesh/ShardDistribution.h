// Gives each rank's `bind` its share of every parameter.
#pragma once

#include "runtime/device/ParameterSource.h"

namespace kiln {

class World;

/// The source on rank 0, which alone opens the checkpoint, while the others bind ShardReceiver.
class ShardSender : public ParameterSource {
public:
  ShardSender(ParameterSource &whole, World &world) : whole(whole), world(world) {}

  void read(const pef::ParameterT &parameter, std::span<float> share, ThreadPool &pool) override;

private:
  ParameterSource &whole;
  World &world;
};

class ShardReceiver : public ParameterSource {
public:
  explicit ShardReceiver(World &world) : world(world) {}

  void read(const pef::ParameterT &parameter, std::span<float> share, ThreadPool &pool) override;

private:
  World &world;
};

} // namespace kiln
