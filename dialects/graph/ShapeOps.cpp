// Verifiers, folders, gradient rules and sharding rules of the primitives that rearrange a tensor.
#include "dialects/graph/Backward.h"
#include "dialects/graph/Primitives.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <numeric>

using namespace mlir;

namespace kiln::graph {

static int getFirstStatic(Type tensor) { return getRows(tensor) ? 1 : 0; }

static LogicalResult verifyColumns(Operation *op, Value whole, Value part, int64_t first) {
  auto type = cast<RankedTensorType>(whole.getType());
  if (type.getRank() == getFirstStatic(type) ||
      cast<RankedTensorType>(part.getType()).getRank() != type.getRank() ||
      withColumns(type, getColumns(part)) != part.getType() || first < 0 ||
      first + getColumns(part) > getColumns(whole))
    return op->emitOpError() << "cannot place " << part.getType() << " at column " << first
                             << " of " << type;
  return success();
}

/// The factors of an op that moves elements only along the last dimension.
static SmallVector<Factor> getLeadingFactors(Operation *op) {
  auto type = cast<RankedTensorType>(op->getResult(0).getType());
  SmallVector<Factor> factors;
  for (int dimension = getFirstStatic(type); dimension + 1 < type.getRank(); ++dimension)
    factors.push_back({SmallVector<int, 4>(op->getNumOperands(), dimension), dimension,
                       type.getDimSize(dimension)});
  return factors;
}

/// `value` if it has the type of the op's result, and otherwise null.
static Value ifSameType(Operation *op, Value value) {
  return value.getType() == op->getResult(0).getType() ? value : nullptr;
}

LogicalResult SliceOp::verify() {
  return verifyColumns(*this, getInput(), getResult(), getFirst());
}

OpFoldResult SliceOp::fold(FoldAdaptor /*constants*/) {
  if (auto pad = getInput().getDefiningOp<PadOp>(); pad && pad.getFirst() == getFirst())
    return ifSameType(*this, pad.getInput());
  if (auto whole = getInput().getDefiningOp<ConcatOp>()) {
    uint64_t first = 0;
    for (Value part : whole.getParts())
      if (std::exchange(first, first + getColumns(part)) == getFirst() && ifSameType(*this, part))
        return part;
  }
  return ifSameType(*this, getInput());
}

void SliceOp::differentiate(Backward &b) {
  b.add(getInput(), PadOp::create(b, getInput().getType(), b.getGradient(), getFirst()));
}

SmallVector<Factor> SliceOp::getFactors() { return getLeadingFactors(*this); }

LogicalResult PadOp::verify() { return verifyColumns(*this, getResult(), getInput(), getFirst()); }

OpFoldResult PadOp::fold(FoldAdaptor /*constants*/) { return ifSameType(*this, getInput()); }

void PadOp::differentiate(Backward &b) {
  b.add(getInput(), slice(b, b.getGradient(), getFirst(), getColumns(getInput())));
}

SmallVector<Factor> PadOp::getFactors() { return getLeadingFactors(*this); }

LogicalResult ResizeOp::verify() {
  RankedTensorType from = getInput().getType(), to = getType();
  if (!from.hasStaticShape() || !to.hasStaticShape() || from.getRank() == 0 ||
      from.getRank() != to.getRank() || from.getShape().drop_front() != to.getShape().drop_front())
    return emitOpError() << "cannot resize " << from << " to " << to;
  return success();
}

void ResizeOp::differentiate(Backward &b) {
  b.add(getInput(),
        ResizeOp::create(b, getInput().getType(), b.getGradient(), b.getF32FloatAttr(0)));
}

LogicalResult ConcatOp::verify() {
  int64_t first = 0;
  for (Value part : getParts()) {
    if (failed(verifyColumns(*this, getResult(), part, first)))
      return failure();
    first += getColumns(part);
  }
  if (first == 0 || first != getColumns(getResult()))
    return emitOpError() << "cannot fill " << getType() << " with " << first << " columns";
  return success();
}

OpFoldResult ConcatOp::fold(FoldAdaptor /*constants*/) { return ifSameType(*this, getParts()[0]); }

void ConcatOp::differentiate(Backward &b) {
  int64_t first = 0;
  for (Value part : getParts()) {
    b.add(part, slice(b, b.getGradient(), first, getColumns(part)));
    first += getColumns(part);
  }
}

SmallVector<Factor> ConcatOp::getFactors() { return getLeadingFactors(*this); }

LogicalResult ReshapeOp::verify() {
  RankedTensorType input = getInput().getType();
  auto isStatic = [](Type type) { return !getRows(type) || getRows(type).getFixed(); };
  if (ShapedType::getNumElements(getBoundShape(input)) !=
          ShapedType::getNumElements(getBoundShape(getType())) ||
      isStatic(input) != isStatic(getType()))
    return emitOpError() << "cannot make " << getType() << " from " << input;
  return success();
}

OpFoldResult ReshapeOp::fold(FoldAdaptor /*constants*/) {
  auto earlier = getInput().getDefiningOp<ReshapeOp>();
  if (Value same = ifSameType(*this, getInput()); same || !earlier)
    return same;
  if (Value same = ifSameType(*this, earlier.getInput()))
    return same;
  getInputMutable().set(earlier.getInput());
  return getResult();
}

void ReshapeOp::differentiate(Backward &b) {
  b.add(getInput(), b.createOrFold<ReshapeOp>(getInput().getType(), b.getGradient()));
}

/// Equal parts of the first static dimension hold the same elements in both shapes. In a model they
/// are heads.
SmallVector<Factor> ReshapeOp::getFactors() {
  RankedTensorType input = getInput().getType();
  int first = getFirstStatic(input);
  if (!isRowWise() || first == input.getRank() || first == getType().getRank())
    return {};
  int64_t parts = std::gcd(input.getDimSize(first), getType().getDimSize(first));
  return parts == 1 ? SmallVector<Factor>() : SmallVector<Factor>{{{first}, first, parts, "heads"}};
}

LogicalResult TransposeOp::verify() {
  RankedTensorType input = getInput().getType();
  ArrayRef<int64_t> order = getPermutation();
  if (std::ssize(order) != input.getRank() || !isPermutationVector(order) ||
      getRows(input) != getRows(getType()) || (getRows(input) && order[0] != 0) ||
      getType().getShape() != ArrayRef(applyPermutation(input.getShape(), order)))
    return emitOpError() << "cannot make " << getType() << " from " << input;
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor /*constants*/) {
  if (isIdentityPermutation(getPermutation()))
    return getInput();
  auto earlier = getInput().getDefiningOp<TransposeOp>();
  if (!earlier)
    return nullptr;
  SmallVector<int64_t> order = applyPermutation(earlier.getPermutation(), getPermutation());
  if (isIdentityPermutation(order))
    return earlier.getInput();
  setPermutation(order);
  getInputMutable().set(earlier.getInput());
  return getResult();
}

void TransposeOp::differentiate(Backward &b) {
  b.add(getInput(), TransposeOp::create(b, getInput().getType(), b.getGradient(),
                                        invertPermutationVector(getPermutation())));
}

SmallVector<Factor> TransposeOp::getFactors() {
  SmallVector<Factor> factors;
  for (int dimension = getFirstStatic(getType()); dimension < getType().getRank(); ++dimension)
    factors.push_back({{static_cast<int>(getPermutation()[dimension])},
                       dimension,
                       getType().getDimSize(dimension)});
  return factors;
}

} // namespace kiln::graph
