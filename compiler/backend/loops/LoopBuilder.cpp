// Loops and branches, in the `scf` dialect.
#include "compiler/backend/loops/LoopBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace kiln::loops {

SmallVector<Value> LoopBuilder::getOperands() const {
  SmallVector<Value> operands(body->getArguments());
  llvm::append_range(operands, body->getTerminator()->getOperands());
  return operands;
}

Expr LoopBuilder::getSize(Type tensor, int64_t dimension) const {
  int64_t size = cast<RankedTensorType>(tensor).getDimSize(dimension);
  return ShapedType::isDynamic(size) ? rowCounts.at(graph::getRows(tensor)) : size;
}

SmallVector<Expr> LoopBuilder::getIndices(Type tensor, int64_t rank, Expr row) const {
  SmallVector<Expr> indices(rank, row);
  for (int64_t dimension = rank - 1; dimension > 0; --dimension) {
    indices[dimension] = indices[0] % getSize(tensor, dimension);
    indices[0] = indices[0] / getSize(tensor, dimension);
  }
  return indices;
}

void LoopBuilder::loop(Expr begin, Expr end, Expr step, LoopBody iteration) {
  std::array bounds{toIndex(begin), toIndex(end), toIndex(step)};
  auto op = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2]);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  iteration({*this, op.getInductionVar()});
}

Expr LoopBuilder::fold(Expr begin, Expr end, Expr step, Expr start,
                       function_ref<Expr(Expr, Expr)> iteration) {
  return foldAll(begin, end, step, start, [&](Expr index, ArrayRef<Expr> carried) {
    return SmallVector<Expr>{iteration(index, carried[0])};
  })[0];
}

SmallVector<Expr>
LoopBuilder::foldAll(Expr begin, Expr end, Expr step, ArrayRef<Expr> start,
                     function_ref<SmallVector<Expr>(Expr, ArrayRef<Expr>)> iteration) {
  auto wrap = [&](ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) { return Expr(*this, value); });
  };
  std::array bounds{toIndex(begin), toIndex(end), toIndex(step)};
  auto op = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2],
                               llvm::map_to_vector(start, std::mem_fn(&Expr::value)));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  SmallVector<Expr> next = iteration({*this, op.getInductionVar()}, wrap(op.getRegionIterArgs()));
  scf::YieldOp::create(*this, llvm::map_to_vector(next, std::mem_fn(&Expr::value)));
  return wrap(op.getResults());
}

void LoopBuilder::when(Expr condition, function_ref<void()> then) {
  choose(
      condition,
      [&] {
        then();
        return SmallVector<Expr>();
      },
      [] { return SmallVector<Expr>(); });
}

SmallVector<Expr> LoopBuilder::choose(Expr condition, Alternative then, Alternative otherwise) {
  if (condition.known())
    return *condition.known() ? then() : otherwise();
  // The result types are known only once a branch is built.
  std::array<Region, 2> branches;
  SmallVector<Type> types;
  for (auto [branch, build] : llvm::zip_equal(branches, std::array{then, otherwise})) {
    InsertionGuard guard(*this);
    createBlock(&branch);
    auto yield =
        scf::YieldOp::create(*this, llvm::map_to_vector(build(), std::mem_fn(&Expr::value)));
    types = llvm::to_vector(yield.getOperandTypes());
  }
  auto op = scf::IfOp::create(*this, types, condition.value(), /*addThenBlock=*/false,
                              /*addElseBlock=*/false);
  op.getThenRegion().takeBody(branches[0]);
  op.getElseRegion().takeBody(branches[1]);
  return llvm::map_to_vector(op.getResults(), [&](Value result) { return Expr(*this, result); });
}

Lanes LoopBuilder::getLanes(Expr first, int64_t width) {
  // 32-bit lanes, so that a vector of columns is as wide as a vector of floats.
  Expr steps(*this, arith::ConstantOp::create(
                        *this, getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(width)))));
  return {first, width, steps + first.convert(getI32Type()), std::nullopt};
}

Expr LoopBuilder::splat(double value, int64_t width) {
  return {*this, Expr(value).materialize(*this, VectorType::get(width, getF32Type()))};
}

Expr LoopBuilder::slice(Expr lanes, int64_t first, int64_t count) {
  return {*this, vector::ShuffleOp::create(*this, lanes.value(), lanes.value(),
                                           llvm::to_vector(llvm::seq(first, first + count)))};
}

/// Reduces by repeated halving. The tree is built explicitly so that every kernel adds in the same
/// order.
Expr LoopBuilder::combineLanes(Expr lanes, bool isSum) {
  int64_t width = cast<VectorType>(lanes.value().getType()).getNumElements();
  for (int64_t half = width / 2; half > 0; half /= 2) {
    std::array halves{slice(lanes, 0, half), slice(lanes, half, half)};
    lanes = isSum ? halves[0] + halves[1] : max(halves[0], halves[1]);
  }
  return {*this, vector::ExtractOp::create(*this, lanes.value(), 0)};
}

bool isSum(linalg::GenericOp reduction) {
  return isa<arith::AddFOp>(reduction.getBody()->getTerminator()->getOperand(0).getDefiningOp());
}

double getNeutral(linalg::GenericOp reduction) {
  return reduction.getOutputs()[0].getDefiningOp<kernel::InitOp>().getValue()->convertToDouble();
}

} // namespace kiln::loops
