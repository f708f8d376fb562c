// Gives each rank's `bind` its share of every parameter.
#pragma once

#include "runtime/device/ParameterSource.h"

namespace kiln {

class World;

/// The source on rank 0, which alone opens the checkpoint, while the others bind DealtShares.
class Dealer : public ParameterSource {
public:
  Dealer(ParameterSource &whole, World &world) : whole(whole), world(world) {}

  void read(const pef::ParameterT &parameter, std::span<float> share, ThreadPool &pool) override;

private:
  ParameterSource &whole;
  World &world;
};

class DealtShares : public ParameterSource {
public:
  explicit DealtShares(World &world) : world(world) {}

  void read(const pef::ParameterT &parameter, std::span<float> share, ThreadPool &pool) override;

private:
  World &world;
};

} // namespace kiln
