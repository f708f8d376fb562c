// Re-emits each scalar op of a body on vectors. `form-dispatches` guarantees that a tensor computed
// within the kernel is read only at the leading indices of the current position.
#include "compiler/backend/loops/Evaluator.h"

#include "compiler/backend/loops/Contiguity.h"
#include "dialects/graph/ScalarBody.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::loops {

Evaluator Evaluator::at(const Lanes &columns) const {
  Evaluator inner = *this;
  inner.position.push_back(columns.columns.convert(b.getIndexType()));
  inner.lanes = columns;
  return inner;
}

Expr Evaluator::evaluate(Value tensor) {
  if (!values.contains(tensor)) {
    if (auto init = tensor.getDefiningOp<kernel::InitOp>())
      return {b, arith::ConstantOp::create(b, init.getValueAttr())};
    auto op = tensor.getDefiningOp<linalg::GenericOp>();
    for (auto [result, value] : llvm::zip_equal(op.getResults(), runBody(op, std::nullopt)))
      define(result, value);
  }
  return values.at(tensor);
}

Expr Evaluator::advance(linalg::GenericOp reduction, Expr partial) {
  return runBody(reduction, partial)[0];
}

void Evaluator::store(ValueRange tensors) {
  // A result may overwrite an operand of another, so every load comes before the first store.
  auto results = llvm::map_to_vector(tensors, [&](Value tensor) { return evaluate(tensor); });
  SmallVector<Expr> start = position;
  if (lanes)
    start.back() = 0;
  for (auto [tensor, result] : llvm::zip_equal(tensors, results)) {
    Pointer pointer = b.getData(tensor) + getOffset(tensor, start);
    if (lanes)
      b.store(pointer, *lanes, result);
    else
      b.store(pointer, result);
  }
}

SmallVector<Expr> Evaluator::runBody(linalg::GenericOp op, std::optional<Expr> partial) {
  DenseMap<Value, Expr> scalars;
  for (OpOperand &operand : op->getOpOperands()) {
    BlockArgument element = op.getMatchingBlockArgument(&operand);
    if (partial && op.isDpsInit(&operand)) {
      scalars.try_emplace(element, *partial);
    } else if (!element.use_empty()) {
      auto indices = llvm::map_to_vector(
          op.getMatchingIndexingMap(&operand).getResults(),
          [&](AffineExpr loop) { return position[cast<AffineDimExpr>(loop).getPosition()]; });
      bool isInMemory = isa<BlockArgument>(operand.get());
      scalars.try_emplace(element,
                          isInMemory ? read(operand.get(), indices) : evaluate(operand.get()));
    }
  }

  auto lookUp = [&](ValueRange operands) {
    return llvm::map_to_vector(operands, [&](Value operand) {
      return scalars.contains(operand) ? scalars.at(operand) : b.getScalar(operand);
    });
  };
  Contiguity contiguity(b, op, lanes);
  for (Operation &step : op.getBody()->without_terminator()) {
    if (auto extract = dyn_cast<tensor::ExtractOp>(step)) {
      ValueRange indices = extract.getIndices();
      std::optional<Expr> first =
          indices.empty() ? std::nullopt : contiguity.getFirst(indices.back());
      scalars.try_emplace(extract, read(extract.getTensor(), lookUp(indices), first));
      continue;
    }
    SmallVector<Expr> operands = lookUp(step.getOperands());
    std::optional<Expr> uniform = contiguity.follow(step, operands);
    scalars.try_emplace(step.getResult(0), uniform ? *uniform : runOp(step, operands));
  }
  return lookUp(op.getBody()->getTerminator()->getOperands());
}

Expr Evaluator::runOp(Operation &op, ArrayRef<Expr> operands) {
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return position[index.getDim()];
  if (isa<arith::ExtFOp>(op))
    return operands[0];
  if (auto narrowing = dyn_cast<arith::TruncFOp>(op))
    return b.round(operands[0], narrowing.getType());
  if (auto lookUp = dyn_cast<kernel::LookUpOp>(op)) {
    Pointer table = b.createTable(lookUp.getTable());
    return operands[0].isVector() ? b.gather(table, operands[0], *lanes)
                                  : b.load(table + operands[0]);
  }
  return graph::applyScalarOp(b, op, operands);
}

Expr Evaluator::read(Value tensor, ArrayRef<Expr> indices, std::optional<Expr> firstColumn) {
  Pointer data = b.getData(tensor);
  auto varying = llvm::count_if(indices, std::mem_fn(&Expr::isVector));
  if (varying == 0)
    return b.load(data + getOffset(tensor, indices));
  if (varying > 1 || !indices.back().isVector() ||
      (!firstColumn && indices.back().value() != position.back().value()))
    return b.gather(data, getOffset(tensor, indices), *lanes);
  SmallVector<Expr> start(indices);
  start.back() = 0;
  Lanes moved = *lanes;
  moved.first = firstColumn.value_or(lanes->first);
  return b.load(data + getOffset(tensor, start), moved);
}

Expr Evaluator::getOffset(Value tensor, ArrayRef<Expr> indices) {
  Expr offset = indices.empty() ? 0 : indices[0];
  for (size_t dimension = 1; dimension < indices.size(); ++dimension)
    offset = offset * b.getSize(tensor.getType(), dimension) + indices[dimension];
  return offset;
}

} // namespace kiln::loops
