// The types with which an op describes how it can be sharded.
#pragma once

#include "mlir/IR/Builders.h"

namespace kiln::graph {

enum class Shard : uint32_t;

/// An index of an op's computation that can be split over the tensor-parallel ranks. A linear layer
/// has two, for example: its output features and its input features.
struct Factor {
  /// Used instead of a dimension: the tensor is replicated on all ranks.
  static constexpr int whole = -1;
  /// Used instead of a dimension: each rank has a partial sum of the tensor.
  static constexpr int summed = -2;

  /// The dimension that the index runs along in each of the leading operands. Any others are whole.
  llvm::SmallVector<int, 4> operands;
  int result;
  /// The extent of the index, and what it counts, for error messages.
  int64_t count;
  llvm::StringRef unit = "features";
  /// The `shard` decision that chooses this factor, if the op has a weight.
  std::optional<Shard> decision;
  /// Whether the ranks need not divide `count`, as for a vocabulary. The last shards are then
  /// padded with zeros.
  bool mayPad = false;

  int getDimension(size_t operand) const {
    return operand < operands.size() ? operands[operand] : whole;
  }
};

/// The builder that an op's partition rule is given.
class Partition : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  virtual ~Partition() = default;

  virtual int64_t getRanks() const = 0;
  /// Returns this rank's index among them.
  virtual mlir::Value getRank() = 0;
  virtual const Factor &getFactor() const = 0;

  /// Returns this rank's shard of one of the op's operands.
  virtual mlir::Value getLocal(mlir::OpOperand &operand) = 0;
  /// Returns the type of this rank's shard of the op's result.
  virtual mlir::RankedTensorType getLocalType() const = 0;
  /// Clones the op with the local operands and the local result type.
  virtual mlir::Operation *cloneLocally() = 0;
};

/// Returns the type of one shard when a dimension is split evenly over `ranks`, rounding up.
mlir::RankedTensorType getShardType(mlir::Type whole, int64_t dimension, int64_t ranks);

/// Returns the factor of an op that is elementwise in its first `operands` operands.
llvm::SmallVector<Factor> getElementwiseFactors(mlir::Operation *op, size_t operands);

/// Returns RNG keys that give this rank's shard of a row the same dropout mask as it has in the
/// unsharded row.
mlir::Value getShardRngKeys(Partition &builder, mlir::Value rngKeys, mlir::Value key,
                            int64_t elementsPerShard);

} // namespace kiln::graph
