// An index stays contiguous when a scalar is added to it, and under a remainder that wraps around
// only between two vectors.
#include "compiler/backend/loops/Contiguity.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln::loops {

Contiguity::Contiguity(LoopBuilder &builder, linalg::GenericOp op,
                       const std::optional<Lanes> &lanes)
    : lanes(lanes), columnLoop(op.getNumLoops() - 1),
      isAligned((lanes && lanes->isAligned) ||
                isa<linalg::GenericOp>(kernel::getRoot(builder.getBody()))) {}

int64_t Contiguity::fitWidth(Block &body, int64_t width) {
  WalkResult search = body.walk([&](arith::RemUIOp remainder) {
    bool needsHalf = getConstantIntValue(remainder.getRhs()).value_or(0) % width == width / 2;
    return needsHalf ? WalkResult::interrupt() : WalkResult::advance();
  });
  return search.wasInterrupted() ? width / 2 : width;
}

std::optional<Expr> Contiguity::getFirst(Value index) const {
  auto found = firsts.find(index);
  return found == firsts.end() ? std::nullopt : std::optional(found->second);
}

bool Contiguity::dividesBetweenVectors(Operation &division) const {
  std::optional<int64_t> divisor = getConstantIntValue(division.getOperand(1));
  return isAligned && division.getOperand(0).getDefiningOp<linalg::IndexOp>() &&
         firsts.contains(division.getOperand(0)) && divisor && *divisor % lanes->width == 0;
}

std::optional<Expr> Contiguity::follow(Operation &step, ArrayRef<Expr> operands) {
  if (!lanes)
    return std::nullopt;
  Value result = step.getResult(0);
  if (auto index = dyn_cast<linalg::IndexOp>(step); index && index.getDim() == columnLoop)
    firsts.try_emplace(result, lanes->first);
  for (unsigned side = 0; side < 2 && isa<arith::AddIOp>(step); ++side)
    if (std::optional<Expr> first = getFirst(step.getOperand(side));
        first && !operands[1 - side].isVector())
      firsts.try_emplace(result, *first + operands[1 - side]);
  if (isa<arith::DivUIOp>(step) && dividesBetweenVectors(step))
    return lanes->first / operands[1];
  if (isa<arith::RemUIOp>(step) && dividesBetweenVectors(step))
    firsts.try_emplace(result, lanes->first % operands[1]);
  return std::nullopt;
}

} // namespace kiln::loops
