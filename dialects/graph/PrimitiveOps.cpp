// Verifiers, gradient rules and sharding rules of the primitives.
#include "dialects/graph/Backward.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace kiln::graph {

void ElementwiseOp::build(OpBuilder &builder, OperationState &state, Type result, ValueRange inputs,
                          ScalarFormula formula) {
  Block &body = state.addRegion()->emplaceBlock();
  for (Value input : inputs)
    body.addArgument(getElementTypeOrSelf(input), state.location);
  ImplicitLocOpBuilder b(state.location, builder.getContext());
  b.setInsertionPointToEnd(&body);
  YieldOp::create(b, formula(b, body.getArguments()));

  // An input that the formula does not need would stay in memory for nothing.
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  for (auto [input, element] : llvm::zip_equal(inputs, body.getArguments()))
    if (!element.use_empty())
      state.addOperands(input);
  body.eraseArguments([](BlockArgument element) { return element.use_empty(); });
  state.addTypes(result);
}

LogicalResult ElementwiseOp::verifyRegions() {
  auto elements =
      llvm::map_range(getInputs(), [](Value input) { return getElementTypeOrSelf(input); });
  if (!llvm::equal(getBody()->getArgumentTypes(), elements))
    return emitOpError("wants a body that takes one element of each input");
  for (Value input : getInputs()) {
    auto type = cast<RankedTensorType>(input.getType());
    bool isPerRow = type.getRank() == 1 && getRows(type);
    if ((!isPerRow && type.getShape().back() != getType().getDimSize(1)) ||
        ((isPerRow || type.getRank() == 2) && getRows(type) != getRows(getType())))
      return emitOpError() << "cannot broadcast " << type << " to " << getType();
    if (type.getElementType().isInteger() != isPerRow)
      return emitOpError() << "wants integers for rows, and floats otherwise, but got " << type;
  }
  for (Operation &op : *getBody())
    if (!isa<arith::ConstantOp, arith::SIToFPOp, arith::AddFOp, arith::SubFOp, arith::MulFOp,
             arith::DivFOp, math::SinOp, math::CosOp, YieldOp>(op))
      return emitOpError() << "has no gradient rule for " << op.getName();
  return success();
}

/// The derivative of a scalar op by one of its operands, times `gradient`.
static Value getPartial(ImplicitLocOpBuilder &b, OpOperand &operand, Value gradient) {
  Operation *op = operand.getOwner();
  bool isFirst = operand.getOperandNumber() == 0;
  auto times = [&](Value lhs, Value rhs) -> Value { return arith::MulFOp::create(b, lhs, rhs); };
  auto negate = [&](Value value) {
    return times(value, arith::ConstantOp::create(b, b.getF32FloatAttr(-1)));
  };
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::AddFOp) { return gradient; })
      .Case([&](arith::SubFOp) { return isFirst ? gradient : negate(gradient); })
      .Case([&](arith::MulFOp) { return times(gradient, op->getOperand(isFirst)); })
      .Case([&](arith::DivFOp quotient) {
        Value scaled = arith::DivFOp::create(b, gradient, quotient.getRhs());
        return isFirst ? scaled : negate(times(scaled, quotient));
      })
      .Case([&](math::SinOp) { return times(gradient, math::CosOp::create(b, operand.get())); })
      .Case([&](math::CosOp) {
        return negate(times(gradient, math::SinOp::create(b, operand.get())));
      })
      .DefaultUnreachable("the verifier allows no other op with a float operand");
}

/// Computes `body` on all but the last of `elements`, and then propagates the last, the gradient of
/// its result, back to the element `wanted`.
static Value differentiateBody(ImplicitLocOpBuilder &b, Block &body, ValueRange elements,
                               unsigned wanted) {
  IRMapping mapping;
  mapping.map(body.getArguments(), elements.drop_back());
  SmallVector<Operation *> forward;
  for (Operation &op : body.without_terminator())
    forward.push_back(b.clone(op, mapping));

  DenseMap<Value, Value> gradients;
  gradients[mapping.lookup(body.getTerminator()->getOperand(0))] = elements.back();
  for (Operation *op : llvm::reverse(forward)) {
    Value gradient = gradients.lookup(op->getResult(0));
    if (!gradient || isa<arith::SIToFPOp>(op))
      continue;
    for (OpOperand &operand : op->getOpOperands()) {
      Value term = getPartial(b, operand, gradient);
      Value &sum = gradients[operand.get()];
      sum = sum ? arith::AddFOp::create(b, sum, term) : term;
    }
  }
  Value result = gradients.lookup(elements[wanted]);
  return result ? result : arith::ConstantOp::create(b, b.getF32FloatAttr(0));
}

void ElementwiseOp::differentiate(Backward &b) {
  SmallVector<Value> operands(getInputs());
  operands.push_back(b.getGradient());
  for (OpOperand &input : getInputsMutable()) {
    auto type = cast<RankedTensorType>(input.get().getType());
    if (!type.getElementType().isF32())
      continue;
    Value term =
        ElementwiseOp::create(b, getType(), operands, [&](auto &inner, ValueRange elements) {
          return differentiateBody(inner, *getBody(), elements, input.getOperandNumber());
        });
    b.add(input.get(), type.getRank() == 2 ? term : SumRowsOp::create(b, type, term).getResult());
  }
}

SmallVector<Factor> ElementwiseOp::getFactors() {
  auto getColumns = [](Type type) {
    return cast<ShapedType>(type).getRank() == 2 ? 1 : getRows(type) ? Factor::whole : 0;
  };
  return {{llvm::map_to_vector<4>(getOperandTypes(), getColumns), 1, getType().getDimSize(1)}};
}

static LogicalResult verifyColumns(Operation *op, RankedTensorType whole, RankedTensorType part,
                                   int64_t first) {
  if (getRows(whole) != getRows(part) || first < 0 ||
      first + part.getDimSize(1) > whole.getDimSize(1))
    return op->emitOpError() << "cannot place " << part << " at column " << first << " of "
                             << whole;
  return success();
}

LogicalResult SliceOp::verify() {
  return verifyColumns(*this, getInput().getType(), getType(), getFirst());
}

void SliceOp::differentiate(Backward &b) {
  b.add(getInput(), PadOp::create(b, getInput().getType(), b.getGradient(), getFirst()));
}

LogicalResult PadOp::verify() {
  return verifyColumns(*this, getType(), getInput().getType(), getFirst());
}

void PadOp::differentiate(Backward &b) {
  b.add(getInput(), SliceOp::create(b, getInput().getType(), b.getGradient(), getFirst()));
}

} // namespace kiln::graph
