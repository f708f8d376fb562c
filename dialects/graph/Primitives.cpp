// Derives each primitive's type from its inputs, and folds those that would change nothing.
#include "dialects/graph/Primitives.h"

#include "dialects/graph/ScalarBody.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::graph {

static RankedTensorType getTensorType(Value tensor) {
  return cast<RankedTensorType>(tensor.getType());
}

int64_t getColumns(Value tensor) { return getTensorType(tensor).getShape().back(); }

/// Builds the op's body, and drops the inputs after the first `kept` that the formula does not
/// need. They would stay in memory for nothing.
static Value withFormula(Operation *op, unsigned kept, Formula formula) {
  auto elements = llvm::map_to_vector(op->getOperands(),
                                      [](Value input) { return getElementTypeOrSelf(input); });
  buildBody(op->getRegion(0), elements, getElementTypeOrSelf(op->getResult(0)), formula);
  Block &body = op->getRegion(0).front();
  llvm::BitVector unused(elements.size());
  for (BlockArgument element : body.getArguments().drop_front(kept))
    unused[element.getArgNumber()] = element.use_empty();
  body.eraseArguments(unused);
  op->eraseOperands(unused);
  return op->getResult(0);
}

Value map(ImplicitLocOpBuilder &b, Type type, ValueRange inputs, Formula formula) {
  return withFormula(ElementwiseOp::create(b, type, inputs), /*kept=*/0, formula);
}

Value map(ImplicitLocOpBuilder &b, ValueRange inputs, Formula formula) {
  return map(b, inputs[0].getType(), inputs, formula);
}

static Value reduce(ImplicitLocOpBuilder &b, Reduction function, int64_t dimension,
                    ValueRange inputs, Formula formula) {
  Type type = getReducedType(getTensorType(inputs[0]), dimension);
  return withFormula(ReduceOp::create(b, type, function, inputs, dimension), /*kept=*/1, formula);
}

Value sumLast(ImplicitLocOpBuilder &b, ValueRange inputs, Formula formula) {
  return reduce(b, Reduction::Sum, getTensorType(inputs[0]).getRank() - 1, inputs, formula);
}

Value meanLast(ImplicitLocOpBuilder &b, ValueRange inputs, Formula formula) {
  auto count = static_cast<double>(getColumns(inputs[0]));
  return map(b, sumLast(b, inputs, formula), [&](ArrayRef<Expr> x) { return x[0] / count; });
}

Value maxLast(ImplicitLocOpBuilder &b, ValueRange inputs, Formula formula) {
  return reduce(b, Reduction::Max, getTensorType(inputs[0]).getRank() - 1, inputs, formula);
}

Value sumFirst(ImplicitLocOpBuilder &b, ValueRange inputs, Formula formula) {
  return reduce(b, Reduction::Sum, 0, inputs, formula);
}

Value sumTo(ImplicitLocOpBuilder &b, Type type, ValueRange inputs, Formula formula) {
  auto wanted = cast<RankedTensorType>(type);
  RankedTensorType loops = getTensorType(inputs[0]);
  if (loops.getRank() == wanted.getRank())
    return map(b, type, inputs, formula);

  Value sum;
  if (getRows(type) || (wanted.getRank() == 0 && getRows(loops))) {
    sum = sumLast(b, inputs, formula);
  } else if (loops.getRank() <= 2) {
    sum = sumFirst(b, inputs, formula);
  } else {
    // The back ends sum only a matrix along its first dimension.
    ArrayRef<int64_t> rest = loops.getShape().drop_front();
    SmallVector<int64_t> matrix{ShapedType::getNumElements(rest)};
    if (!getRows(loops))
      matrix.insert(matrix.begin(), loops.getDimSize(0));
    Value terms = map(b, loops.clone(b.getF32Type()), inputs, formula);
    sum = reshape(b, sumFirst(b, reshape(b, terms, matrix)), rest);
  }
  return sum.getType() == type ? sum : sumTo(b, type, sum);
}

Expr getIndex(Expr element, int64_t dimension) {
  ImplicitLocOpBuilder &b = element.getBuilder();
  return {b, IndexOp::create(b, dimension)};
}

Value reshape(ImplicitLocOpBuilder &b, Value input, ArrayRef<int64_t> features) {
  RowsAttr rows = getRows(input.getType());
  Type type = rows ? getRowsType(rows, features, b.getF32Type())
                   : RankedTensorType::get(features, b.getF32Type());
  return b.createOrFold<ReshapeOp>(type, input);
}

Value transpose(ImplicitLocOpBuilder &b, Value input) {
  RankedTensorType type = getTensorType(input);
  auto order = llvm::to_vector(llvm::seq(type.getRank()));
  SmallVector<int64_t> shape(type.getShape());
  for (SmallVectorImpl<int64_t> *list : {&order, &shape})
    std::swap(list->back(), list->end()[-2]);
  return TransposeOp::create(
      b, RankedTensorType::get(shape, type.getElementType(), type.getEncoding()), input, order);
}

Value slice(ImplicitLocOpBuilder &b, Value input, int64_t first, int64_t columns) {
  return b.createOrFold<SliceOp>(withColumns(input.getType(), columns), input, first);
}

Value concat(ImplicitLocOpBuilder &b, ValueRange parts) {
  int64_t columns = llvm::sum_of(llvm::map_range(parts, getColumns), int64_t{0});
  return b.createOrFold<ConcatOp>(withColumns(parts[0].getType(), columns), parts);
}

Value modifyScores(ImplicitLocOpBuilder &b, ValueRange inputs, Formula formula) {
  return map(b, inputs, [&](ArrayRef<Expr> x) {
    Expr modified = formula(x);
    return select(equal(x[0], ScoresOp::maskedScore), x[0], modified);
  });
}

Expr getBucketIndex(Value buckets, Expr distance) {
  int64_t count = getColumns(buckets);
  return clamp(distance + count / 2, 0, count - 1);
}

} // namespace kiln::graph
