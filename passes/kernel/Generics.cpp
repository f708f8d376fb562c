// Derives indexing maps, iterator types and destinations from the accessed tensors' ranks.
#include "passes/kernel/Generics.h"

#include "dialects/kernel/Kernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <limits>

using namespace mlir;

namespace kiln {

static int64_t getRank(Value tensor) { return cast<RankedTensorType>(tensor.getType()).getRank(); }

static Expr widen(ImplicitLocOpBuilder &b, Value element) {
  Expr value(b, element);
  return isa<FloatType>(element.getType()) ? value.convert(b.getF32Type()) : value;
}

static ValueRange createGeneric(ImplicitLocOpBuilder &b, int64_t rank,
                                std::optional<int64_t> reduced, ArrayRef<Access> inputs,
                                ArrayRef<Access> outputs, Update body) {
  AffineMap identity = b.getMultiDimIdentityMap(rank);
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (const Access &access : llvm::concat<const Access>(inputs, outputs)) {
    int64_t own = getRank(access.tensor);
    tensors.push_back(access.tensor);
    maps.push_back(identity.getSliceMap(access.isPerColumn ? rank - own : 0, own));
  }
  SmallVector<utils::IteratorType> iterators(rank, utils::IteratorType::parallel);
  if (reduced)
    iterators[*reduced] = utils::IteratorType::reduction;

  ValueRange destinations = ValueRange(tensors).take_back(outputs.size());
  auto generic = linalg::GenericOp::create(b, destinations.getTypes(),
                                           ValueRange(tensors).take_front(inputs.size()),
                                           destinations, maps, iterators);
  OpBuilder::InsertionGuard guard(b);
  Block *block = b.createBlock(&generic.getRegion());
  auto elements = llvm::map_to_vector(tensors, [&](Value tensor) {
    return widen(b, block->addArgument(getElementTypeOrSelf(tensor), b.getLoc()));
  });
  SmallVector<Value> yielded;
  for (auto [result, destination] : llvm::zip_equal(body(elements), destinations)) {
    Type element = getElementTypeOrSelf(destination);
    yielded.push_back(result.convert(element).materialize(b, element));
  }
  linalg::YieldOp::create(b, yielded);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
    if (isOpTriviallyDead(&op))
      op.erase();
  return generic.getResults();
}

static Value reduceAlongRows(ImplicitLocOpBuilder &b, ArrayRef<Access> inputs, float neutral,
                             Expr (*combine)(Expr, Expr), Formula formula) {
  auto whole = cast<RankedTensorType>(inputs[0].tensor.getType());
  int64_t rank = whole.getRank();
  auto type = RankedTensorType::get(whole.getShape().drop_back(), b.getF32Type(),
                                    rank > 1 ? whole.getEncoding() : nullptr);
  Access start = kernel::InitOp::create(b, type, b.getF32FloatAttr(neutral));
  return createGeneric(b, rank, rank - 1, inputs, start, [&](ArrayRef<Expr> elements) {
    return SmallVector{combine(elements.back(), formula(elements.drop_back()))};
  })[0];
}

Access perColumn(Value tensor) {
  Access access(tensor);
  access.isPerColumn = true;
  return access;
}

Access loopsOver(ImplicitLocOpBuilder &b, Type type) {
  return kernel::InitOp::create(b, type, FloatAttr());
}

Value mapElements(ImplicitLocOpBuilder &b, Type type, ArrayRef<Access> inputs, Formula formula) {
  Access result = kernel::InitOp::create(b, type, FloatAttr());
  return createGeneric(b, getRank(result.tensor), {}, inputs, result, [&](ArrayRef<Expr> elements) {
    return SmallVector{formula(elements.drop_back())};
  })[0];
}

ValueRange updateElements(ImplicitLocOpBuilder &b, ArrayRef<Access> inputs,
                          ArrayRef<Access> updated, Update update) {
  return createGeneric(b, getRank(updated[0].tensor), {}, inputs, updated, update);
}

Value sumDownColumns(ImplicitLocOpBuilder &b, ArrayRef<Access> inputs, Formula formula) {
  int64_t columns = cast<RankedTensorType>(inputs[0].tensor.getType()).getDimSize(1);
  Value start = kernel::InitOp::create(b, RankedTensorType::get(columns, b.getF32Type()),
                                       b.getF32FloatAttr(0));
  return createGeneric(b, 2, 0, inputs, perColumn(start), [&](ArrayRef<Expr> elements) {
    return SmallVector{elements.back() + formula(elements.drop_back())};
  })[0];
}

Value sumAll(ImplicitLocOpBuilder &b, Value tensor) {
  while (getRank(tensor) > 0)
    tensor = sumAlongRows(b, {tensor}, itself);
  return tensor;
}

Value sumAlongRows(ImplicitLocOpBuilder &b, ArrayRef<Access> inputs, Formula formula) {
  return reduceAlongRows(b, inputs, 0, graph::operator+, formula);
}

Value maxAlongRows(ImplicitLocOpBuilder &b, ArrayRef<Access> inputs, Formula formula) {
  return reduceAlongRows(b, inputs, std::numeric_limits<float>::lowest(), graph::max, formula);
}

Expr getLoopIndex(ImplicitLocOpBuilder &b, int64_t dimension) {
  return {b, linalg::IndexOp::create(b, dimension)};
}

Expr readElement(ImplicitLocOpBuilder &b, Value tensor, ArrayRef<Expr> indices) {
  Type index = b.getIndexType();
  auto values = llvm::map_to_vector(
      indices, [&](Expr position) { return position.convert(index).materialize(b, index); });
  return widen(b, tensor::ExtractOp::create(b, tensor, values));
}

Expr readSpan(ImplicitLocOpBuilder &b, Value spans, Expr sequence, bool end) {
  return readElement(b, spans, {sequence, end}).convert(b.getIndexType());
}

} // namespace kiln
