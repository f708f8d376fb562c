// Checks the tables that only a GPU reads, once every index in the others is known to be valid.
#include "runtime/base/Error.h"
#include "runtime/pef/Program.h"

#include <algorithm>
#include <array>

namespace kiln::pef {
namespace {

constexpr uint64_t gpuAlignment = 256;
constexpr uint32_t maxBlockThreads = 1024;
constexpr std::array<uint64_t, 3> maxGrid = {(1U << 31) - 1, 65535, 65535};

/// A size of a matrix: a row space, or else a number.
struct Side {
  int32_t space;
  int64_t size;

  bool operator==(const Side &) const = default;
};

bool isGrid(const std::vector<Extent> &grid, const ProgramT &program) {
  for (size_t i = 0; i < grid.size(); ++i) {
    const Extent &extent = grid[i];
    if (i == maxGrid.size() || extent.multiplier() == 0 || extent.divisor() == 0 ||
        extent.space() < -1 || extent.space() >= std::ssize(program.spaces))
      return false;
    uint64_t rows = extent.space() < 0 ? 1 : program.spaces[extent.space()]->bound;
    if (rows * extent.multiplier() > maxGrid[i] * extent.divisor())
      return false;
  }
  return true;
}

bool holdsRank(const BufferT &buffer, size_t rank, const ProgramT &program) {
  uint64_t rows = buffer.space < 0 ? 1 : std::max(program.spaces[buffer.space]->bound, 1U);
  return buffer.shape.size() + (buffer.space >= 0) == rank &&
         *elementCount(buffer.shape) * elementBytes(buffer.type) <= buffer.size / rows;
}

std::array<Side, 2> sidesOf(const BufferT &matrix, bool transpose) {
  Side rows{matrix.space, matrix.space < 0 ? matrix.shape.front() : 0};
  Side columns{-1, matrix.shape.back()};
  return transpose ? std::array{columns, rows} : std::array{rows, columns};
}

/// What is wrong with a launch of a matmul, or nothing.
std::string_view faultOf(const MatmulT &matmul, const LaunchT &launch, const ProgramT &program) {
  std::vector<const BufferT *> operands;
  for (const Argument &argument : launch.arguments)
    if (argument.kind() == ArgumentKind::Buffer)
      operands.push_back(program.buffers[argument.value()].get());
  auto isMatrix = [&](const BufferT *buffer) { return holdsRank(*buffer, 2, program); };
  if (operands.size() != launch.arguments.size() || operands.size() < 3 || operands.size() > 4 ||
      !std::all_of(operands.begin(), operands.begin() + 3, isMatrix))
    return "does not take three matrices";

  const BufferT &lhs = *operands[0], &rhs = *operands[1], &result = *operands[2];
  auto [rows, k] = sidesOf(lhs, matmul.transpose_lhs);
  auto [rhsK, columns] = sidesOf(rhs, matmul.transpose_rhs);
  if (k != rhsK || sidesOf(result, false) != std::array{rows, columns})
    return "takes matrices whose shapes disagree";
  if (lhs.type >= ElementType::I32 || lhs.type != rhs.type ||
      (result.type != lhs.type && result.type != ElementType::F32))
    return "takes matrices whose types disagree";
  if (matmul.activation > MatmulActivation::MAX)
    return "has an unknown activation";
  const BufferT &bias = *operands.back();
  if (operands.size() == 4 && (!holdsRank(bias, 1, program) || bias.type != result.type ||
                               bias.shape != std::vector{columns.size}))
    return "takes a bias that does not suit its result";
  return {};
}

} // namespace

void verifyGpuLaunches(const ProgramT &program, std::string_view source) {
  auto refuse = [&](std::string_view kind, std::string_view name, std::string_view fault) {
    throw badInput("{} is not valid: {} '{}' {}; compile it again", source, kind, name, fault);
  };
  for (const auto &buffer : program.buffers)
    if (buffer->offset % gpuAlignment != 0)
      refuse("buffer", buffer->name, "is not aligned for a GPU");
  for (const auto &kernel : program.kernels)
    if (!kernel->matmul && (kernel->threads == 0 || kernel->threads > maxBlockThreads))
      refuse("kernel", kernel->name, "has an impossible block");
  for (const auto &entry : program.entry_points) {
    for (const auto &launch : entry->launches) {
      if (launch->collective)
        continue;
      if (!isGrid(launch->grid, program))
        refuse("entry point", entry->name, "launches an impossible grid");
      const auto &kernel = program.kernels[launch->kernel];
      if (!kernel->matmul)
        continue;
      if (std::string_view fault = faultOf(*kernel->matmul, *launch, program); !fault.empty())
        refuse("matmul", kernel->name, fault);
    }
  }
}

} // namespace kiln::pef
