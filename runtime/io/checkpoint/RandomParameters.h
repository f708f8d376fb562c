// Randomly initializes weights with the same distributions as the model's own initializer.
#pragma once

#include "runtime/device/ParameterSource.h"

namespace kiln {

/// An element depends only on the seed, the parameter's name and its position in the parameter.
class RandomParameters : public ParameterSource {
public:
  explicit RandomParameters(uint64_t seed) : seed(seed) {}

  void read(const pef::ParameterT &parameter, std::span<float> elements, ThreadPool &pool) override;

private:
  uint64_t seed;
};

} // namespace kiln
