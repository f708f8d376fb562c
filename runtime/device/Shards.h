// Cuts a checkpoint's tensors into the shares of the tensor ranks.
#pragma once

#include "runtime/device/Device.h"

namespace kiln {

/// All of a parameter, for as long as this lives.
class WholeParameter {
public:
  WholeParameter(ParameterSource &source, const pef::ParameterT &parameter, ThreadPool &pool);
  WholeParameter(const WholeParameter &) = delete;
  WholeParameter &operator=(const WholeParameter &) = delete;
  ~WholeParameter() { source.release(parameter); }

  void copyShard(uint64_t tensorRank, std::span<float> share) const;

private:
  ParameterSource &source;
  const pef::ParameterT &parameter;
  const float *elements;
  std::vector<float> copy;
};

/// The weights of every tensor rank, made one after another on one device, which must outlive this.
class BoundShards {
public:
  BoundShards(Device &device, ParameterSource &source);

  std::vector<std::span<const std::byte>> weights() const;

private:
  const Device &device;
  /// Of all ranks but the last, whose weights the device still has.
  std::vector<std::vector<std::byte>> copies;
};

} // namespace kiln
