// The terms in which an op says how ranks can share its work.
#pragma once

#include "mlir/IR/Builders.h"

namespace kiln::graph {

enum class Shard : uint32_t;

/// An index that an op's work runs over, and that each tensor rank can take a part of.
struct Factor {
  /// In place of a dimension: every rank has all of the tensor.
  static constexpr int whole = -1;
  /// In place of a dimension: the tensor is the sum of what the ranks have.
  static constexpr int summed = -2;

  /// The dimension that the index runs along in each leading operand. The others are whole.
  llvm::SmallVector<int, 4> operands;
  int result;
  /// How many there are to share, and of what.
  int64_t count;
  llvm::StringRef unit = "features";
  /// The `shard` decision that chooses this factor, if the op has a weight.
  std::optional<Shard> decision;
  /// Whether it is a vocabulary, whose last shares may be filled up with zeros.
  bool mayPad = false;

  int getDimension(size_t operand) const {
    return operand < operands.size() ? operands[operand] : whole;
  }
};

/// What an op's partition rule builds with.
class Partition : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  virtual ~Partition() = default;

  virtual int64_t getRanks() const = 0;
  /// This rank's place among them.
  virtual mlir::Value getRank() = 0;
  virtual const Factor &getFactor() const = 0;

  /// What this rank has of one of the op's operands.
  virtual mlir::Value getLocal(mlir::OpOperand &operand) = 0;
  /// The type of what it has of the op's result.
  virtual mlir::RankedTensorType getLocalType() const = 0;
  /// The same op on those operands, with that type.
  virtual mlir::Operation *cloneLocally() = 0;
};

/// The type of each of `ranks` equal shares of a dimension, which cover it.
mlir::RankedTensorType getShardType(mlir::Type whole, int64_t dimension, int64_t ranks);

/// The factor of an op that works element by element on its first `operands` operands.
llvm::SmallVector<Factor> getElementwiseFactors(mlir::Operation *op, size_t operands);

/// The RNG key that gives this rank's share of a row the dropout mask that it has in the whole row.
mlir::Value getShardRngKeys(Partition &builder, mlir::Value rngKeys, mlir::Value key,
                            int64_t elementsPerShard);

} // namespace kiln::graph
