// Reverse-mode differentiation of scalar ops. Unused results are left for the caller to erase.
#include "dialects/graph/ScalarBody.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace mlir;

namespace kiln::graph {

void buildBody(Region &region, TypeRange arguments, Type result, Formula formula) {
  Block &body = region.emplaceBlock();
  auto b = ImplicitLocOpBuilder::atBlockEnd(region.getLoc(), &body);
  auto elements = llvm::map_to_vector(
      arguments, [&](Type type) { return Expr(b, body.addArgument(type, b.getLoc())); });
  YieldOp::create(b, formula(elements).materialize(b, result));
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

static bool isFloat(Type type) { return isa<FloatType>(type); }

/// Whether a gradient passes through the op.
static bool mapsFloats(Operation &op) {
  return llvm::any_of(op.getOperandTypes(), isFloat) && llvm::any_of(op.getResultTypes(), isFloat);
}

LogicalResult verifyBody(Region &region, TypeRange arguments, Type result) {
  Operation *owner = region.getParentOp();
  Block &body = region.front();
  if (!llvm::equal(body.getArgumentTypes(), arguments))
    return owner->emitOpError() << "wants a body that takes " << arguments;
  auto yield = body.empty() ? nullptr : dyn_cast<YieldOp>(body.back());
  if (!yield || yield.getValue().getType() != result)
    return owner->emitOpError() << "wants a body that yields " << result;
  for (Operation &op : body.without_terminator()) {
    bool hasRule = isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::SelectOp,
                       math::FmaOp, math::ExpOp, math::LogOp, math::SqrtOp, math::ErfOp,
                       math::SinOp, math::CosOp>(op);
    bool needsNone = isa<IndexOp>(op) || (isa<arith::ArithDialect>(op.getDialect()) &&
                                          op.getNumResults() == 1 && !mapsFloats(op));
    if (!hasRule && !needsNone)
      return owner->emitOpError() << "has no gradient rule for " << op.getName();
  }
  return success();
}

Expr applyScalarOp(ImplicitLocOpBuilder &b, Operation &op, ArrayRef<Expr> operands) {
  const Expr *vector = llvm::find_if(operands, std::mem_fn(&Expr::isVector));
  auto widen = [&](Type scalar) -> Type {
    return vector == operands.end() ? scalar
                                    : cast<VectorType>(vector->value().getType()).clone(scalar);
  };
  OperationState state(b.getLoc(), op.getName());
  for (auto [operand, type] : llvm::zip_equal(operands, op.getOperandTypes()))
    state.addOperands(operand.materialize(b, widen(type)));
  state.addTypes(widen(op.getResult(0).getType()));
  state.addAttributes(op.getAttrDictionary().getValue());
  return {b, b.OpBuilder::create(state)->getResult(0)};
}

Evaluation::Evaluation(ImplicitLocOpBuilder &b, Block &body, ArrayRef<Expr> arguments)
    : body(body) {
  for (auto [argument, value] : llvm::zip_equal(body.getArguments(), arguments))
    values.try_emplace(
        argument, value.isLiteral() ? Expr(b, value.materialize(b, argument.getType())) : value);
  for (Operation &op : body.without_terminator()) {
    auto operands = llvm::map_to_vector(op.getOperands(), [&](Value one) { return get(one); });
    values.try_emplace(op.getResult(0), applyScalarOp(b, op, operands));
  }
}

/// The derivative of a scalar op by one of its operands, times `gradient`.
Expr Evaluation::getPartial(OpOperand &operand, Expr gradient) const {
  Operation *op = operand.getOwner();
  unsigned index = operand.getOperandNumber();
  Expr x = get(operand.get()), result = get(op->getResult(0));
  auto getOperand = [&](unsigned other) { return get(op->getOperand(other)); };
  return TypeSwitch<Operation *, Expr>(op)
      .Case([&](arith::AddFOp) { return gradient; })
      .Case([&](arith::SubFOp) { return index == 0 ? gradient : gradient * -1.0; })
      .Case<arith::MulFOp, math::FmaOp>(
          [&](auto) { return index == 2 ? gradient : gradient * getOperand(1 - index); })
      .Case([&](arith::DivFOp) {
        Expr scaled = gradient / getOperand(1);
        return index == 0 ? scaled : scaled * result * -1.0;
      })
      .Case([&](arith::SelectOp) {
        return index == 1 ? select(getOperand(0), gradient, 0.0)
                          : select(getOperand(0), 0.0, gradient);
      })
      .Case([&](math::ExpOp) { return gradient * result; })
      .Case([&](math::LogOp) { return gradient / x; })
      .Case([&](math::SqrtOp) { return gradient * 0.5 / result; })
      .Case([&](math::ErfOp) {
        return gradient * (2 * std::numbers::inv_sqrtpi) * exp(x * x * -1.0);
      })
      .Case([&](math::SinOp) { return gradient * cos(x); })
      .Case([&](math::CosOp) { return gradient * sin(x) * -1.0; })
      .DefaultUnreachable("the verifier allows no other op on floats");
}

SmallVector<Expr> Evaluation::getGradients(Expr gradient) const {
  DenseMap<Value, Expr> sums;
  sums.try_emplace(body.getTerminator()->getOperand(0), gradient);
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    if (!mapsFloats(op) || !sums.contains(op.getResult(0)))
      continue;
    for (OpOperand &operand : op.getOpOperands()) {
      if (!isFloat(operand.get().getType()))
        continue;
      Expr term = getPartial(operand, sums.at(op.getResult(0)));
      if (auto [sum, isFirst] = sums.try_emplace(operand.get(), term); !isFirst)
        sum->second = sum->second + term;
    }
  }
  return llvm::map_to_vector(body.getArguments(),
                             [&](Value argument) { return sums.lookup_or(argument, Expr(0.0)); });
}

} // namespace kiln::graph
