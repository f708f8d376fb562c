// A tensor is viewed as a matrix with one row, called a segment, for each index of the dimensions
// before the split one. A shard is a range of that matrix's columns.
#include "runtime/device/Shards.h"

#include "runtime/pef/Sharding.h"

#include <algorithm>

namespace kiln {
namespace {

class ShardSource : public ParameterSource {
public:
  ShardSource(ParameterSource &full, uint32_t tensorRank) : full(full), tensorRank(tensorRank) {}

  void read(const pef::ParameterT &parameter, std::span<float> shard, ThreadPool &pool) override {
    FullParameter(full, parameter, pool).copyShard(tensorRank, shard);
  }

private:
  ParameterSource &full;
  uint32_t tensorRank;
};

} // namespace

FullParameter::FullParameter(ParameterSource &source, const pef::ParameterT &parameter,
                             ThreadPool &pool)
    : source(source), parameter(parameter), elements(source.borrow(parameter)) {
  if (elements)
    return;
  copy.resize(*pef::elementCount(parameter.shape));
  source.read(parameter, copy, pool);
  elements = copy.data();
}

void FullParameter::copyShard(uint64_t tensorRank, std::span<float> shard) const {
  int32_t split = parameter.split_dimension;
  auto [segments, length] = pef::splitExtents(parameter.shape, std::max(split, 0));
  uint64_t shardLength = shard.size() / segments;
  uint64_t first = split < 0 ? 0 : std::min(tensorRank * shardLength, length);
  uint64_t count = std::min(shardLength, length - first);
  for (uint64_t i = 0; i < segments; ++i) {
    float *end = std::copy_n(elements + i * length + first, count, &shard[i * shardLength]);
    std::fill_n(end, shardLength - count, 0);
  }
}

BoundShards::BoundShards(Device &device, ParameterSource &source) : device(device) {
  uint32_t ranks = device.program().tensor_ranks;
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    ShardSource shards(source, rank);
    device.bind(ranks == 1 ? source : shards);
    if (rank + 1 < ranks)
      copies.emplace_back(device.weights().begin(), device.weights().end());
  }
}

std::vector<std::span<const std::byte>> BoundShards::weights() const {
  std::vector<std::span<const std::byte>> all(copies.begin(), copies.end());
  all.push_back(device.weights());
  return all;
}

} // namespace kiln
