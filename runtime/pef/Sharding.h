// How a program's tensors are divided among the ranks of its mesh.
#pragma once

#include "runtime/pef/Program.h"

namespace kiln::pef {

/// The required feature of a program for more than one rank.
constexpr std::string_view meshFeature = "mesh";

/// The required feature of a program whose collectives exchange 16-bit buffers, as only GPUs can.
constexpr std::string_view narrowCollectivesFeature = "narrow_collectives";

bool hasNarrowCollective(const ProgramT &program);
constexpr uint32_t maxRanks = 1 << 16;

/// Rank r has the coordinate r % tensor_ranks on the tensor axis and r / tensor_ranks on the data
/// axis.
inline int rankCount(const ProgramT &program) {
  return static_cast<int>(program.tensor_ranks * program.data_ranks);
}

inline uint32_t rankCount(const ProgramT &program, MeshAxis axis) {
  return axis == MeshAxis::Tensor ? program.tensor_ranks : program.data_ranks;
}

/// "4 ranks (tensor 2 x data 2)"
std::string formatMesh(const ProgramT &program);

/// The shape of one tensor rank's shard of a parameter. The last shards are padded with zeros.
std::vector<int64_t> shardShape(const ProgramT &program, const ParameterT &parameter);

/// The products of a shape's extents before `dimension`, and from it on.
std::pair<uint64_t, uint64_t> splitExtents(const std::vector<int64_t> &shape, size_t dimension);

/// The same for a buffer whose row space, if it has one, is dimension zero and has `rows` rows.
std::pair<uint64_t, uint64_t> splitExtents(const BufferT &buffer, size_t dimension, uint64_t rows);

/// Whether the rows of this parameter's moments are sharded over the data ranks.
inline bool hasShardedMoments(const ProgramT &program, const ParameterT &parameter) {
  return program.shards_optimizer && parameter.shape.size() > 1;
}

/// What one rank sends in a collective launch with every row space full, on a ring.
uint64_t bytesSent(const ProgramT &program, const LaunchT &launch);

/// What is wrong with a collective launch whose arguments' indices are valid, or nothing.
std::string_view findCollectiveError(const ProgramT &program, const LaunchT &launch);

} // namespace kiln::pef
