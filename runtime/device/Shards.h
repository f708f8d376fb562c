// Splits a checkpoint's tensors into one shard for each tensor-parallel rank.
#pragma once

#include "runtime/device/Device.h"

namespace kiln {

/// Holds an unsharded parameter in memory for the lifetime of this object.
class FullParameter {
public:
  FullParameter(ParameterSource &source, const pef::ParameterT &parameter, ThreadPool &pool);
  FullParameter(const FullParameter &) = delete;
  FullParameter &operator=(const FullParameter &) = delete;
  ~FullParameter() { source.release(parameter); }

  void copyShard(uint64_t tensorRank, std::span<float> shard) const;

private:
  ParameterSource &source;
  const pef::ParameterT &parameter;
  const float *elements;
  std::vector<float> copy;
};

/// The weights of every tensor-parallel rank, bound one after another on a single device. The
/// device must outlive this object.
class BoundShards {
public:
  BoundShards(Device &device, ParameterSource &source);

  std::vector<std::span<const std::byte>> weights() const;

private:
  const Device &device;
  /// The weights of all ranks but the last, whose weights are still on the device.
  std::vector<std::vector<std::byte>> copies;
};

} // namespace kiln
