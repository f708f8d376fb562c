// One launch for many independent dispatches, such as the optimizer's step for every parameter.
// Each member of the batch gets a range of the blocks. A block looks up its member in a table, and
// then runs the code that all members with an equal body share.
#include "compiler/backend/cuda/Emitters.h"

#include <bit>

using namespace mlir;

namespace kiln::cuda {
namespace {

/// Each block does the work of this many blocks of its member, which amortizes the look-up.
constexpr int64_t coarsening = 4;

/// The fields of a member's row in the table. From `FirstOperand` on, they are the indices of its
/// operands among the launch's arguments.
enum Field { FirstBlock, Variant, FirstOperand };

class Batch {
public:
  explicit Batch(Block &body) : members(body.getOps<kernel::DispatchOp>()) {
    for (auto [index, result] : llvm::enumerate(body.getTerminator()->getOperands()))
      argumentIndices[result] = body.getNumArguments() + index;
    for (BlockArgument argument : body.getArguments())
      argumentIndices[argument] = argument.getArgNumber();
    for (kernel::DispatchOp member : members) {
      rowLength = std::max<int64_t>(rowLength, FirstOperand + member.getNumOperands() +
                                                   member.getNumResults());
      auto *equal = llvm::find_if(variants, [&](kernel::DispatchOp other) {
        return OperationEquivalence::isRegionEquivalentTo(&other.getRegion(), &member.getRegion(),
                                                          OperationEquivalence::IgnoreLocations);
      });
      variantOf.push_back(equal - variants.begin());
      if (equal == variants.end())
        variants.push_back(member);
    }
  }

  Grid emit(KernelBuilder &b) {
    auto variantBlocks = llvm::map_to_vector(variants, [&](kernel::DispatchOp variant) {
      return getRowBlocks(*variant.getBody()).multiplier;
    });
    SmallVector<int32_t> rows;
    int64_t blocks = 0;
    for (auto [member, variant] : llvm::zip_equal(members, variantOf)) {
      rows.append({static_cast<int32_t>(blocks), variant});
      for (ValueRange values : {ValueRange(member.getInputs()), ValueRange(member.getOutputs())})
        for (Value value : values)
          rows.push_back(argumentIndices.at(value));
      rows.resize(llvm::alignTo(rows.size(), rowLength));
      blocks += llvm::divideCeil(variantBlocks[variant], coarsening);
    }
    Pointer table = b.createTable(b.getI32TensorAttr(rows));
    auto read = [&](Expr member, int64_t field) {
      return b.load(table + (member * rowLength + field)).convert(b.getIndexType());
    };

    // Binary search for the last member that starts at or before this block.
    Expr block = b.getBlock(), member = 0;
    for (int64_t step = std::bit_floor(members.size()); step > 0; step /= 2) {
      Expr later = min(member + step, std::ssize(members) - 1);
      member = select(block < read(later, FirstBlock), member, later);
    }
    Expr first = (block - read(member, FirstBlock)) * coarsening;
    Expr chosen = read(member, Variant);
    for (auto [index, variant] : llvm::enumerate(variants))
      b.when(equal(chosen, index), [&] {
        b.loop(first, min(first + coarsening, variantBlocks[index]), 1, [&](Expr memberBlock) {
          b.enter(*variant.getBody(), memberBlock,
                  [&](int64_t operand) { return read(member, FirstOperand + operand); });
          emitRows(b);
        });
      });
    return {Blocks::exactly(blocks)};
  }

private:
  SmallVector<kernel::DispatchOp> members;
  /// The first member with each distinct body, and for each member the index of its variant.
  SmallVector<kernel::DispatchOp> variants;
  SmallVector<int32_t> variantOf;
  /// The index of each value among the launch's arguments.
  DenseMap<Value, int32_t> argumentIndices;
  int64_t rowLength = 0;
};

} // namespace

void emit(StageList &stages, kernel::DispatchOp root) {
  stages.add("", blockThreads, [&](KernelBuilder &b) { return Batch(*root->getBlock()).emit(b); });
}

} // namespace kiln::cuda
