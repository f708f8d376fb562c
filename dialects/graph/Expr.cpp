// Builds `arith` and `math` ops for expressions.
#include "dialects/graph/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace kiln::graph {
namespace {

/// The operands of one op, converted to a common type.
struct Operands {
  Operands(ArrayRef<Expr> operands)
      : builder(llvm::find_if_not(operands, std::mem_fn(&Expr::isLiteral))->getBuilder()) {
    for (Expr operand : operands)
      if (!operand.isLiteral() && (!type || operand.isVector()))
        type = operand.value().getType();
    for (Expr operand : operands)
      values.push_back(operand.materialize(builder, type));
  }

  bool areFloats() const { return isa<FloatType>(getElementTypeOrSelf(type)); }

  template <typename Op>
  Expr build() const {
    return {builder, Op::create(builder, type, values)};
  }

  Expr compare(arith::CmpFPredicate ofFloats, arith::CmpIPredicate ofIntegers) const {
    if (areFloats())
      return {builder, arith::CmpFOp::create(builder, ofFloats, values[0], values[1])};
    return {builder, arith::CmpIOp::create(builder, ofIntegers, values[0], values[1])};
  }

  ImplicitLocOpBuilder &builder;
  Type type;
  SmallVector<Value, 3> values;
};

template <typename FloatOp, typename IntegerOp, typename Fold>
Expr arithmetic(Expr lhs, Expr rhs, Fold fold) {
  if (lhs.known() && rhs.known())
    return fold(*lhs.known(), *rhs.known());
  Operands operands({lhs, rhs});
  return operands.areFloats() ? operands.build<FloatOp>() : operands.build<IntegerOp>();
}

Type withElement(Type type, Type element) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

} // namespace

std::optional<int64_t> Expr::known() const {
  const auto *literal = std::get_if<int64_t>(&state);
  return literal ? std::optional(*literal) : std::nullopt;
}

bool Expr::isVector() const { return !isLiteral() && isa<VectorType>(value().getType()); }

Value Expr::materialize(ImplicitLocOpBuilder &b, Type type) const {
  auto vector = dyn_cast<VectorType>(type);
  if (!isLiteral())
    return vector && !isVector() ? vector::BroadcastOp::create(b, vector, value()) : value();
  Type element = getElementTypeOrSelf(type);
  TypedAttr constant;
  if (isa<FloatType>(element))
    constant = b.getFloatAttr(element, known() ? *known() : std::get<double>(state));
  else
    constant = b.getIntegerAttr(element, *known());
  return arith::ConstantOp::create(b, vector ? SplatElementsAttr::get(vector, constant) : constant);
}

Expr Expr::convert(Type element) const {
  if (isLiteral() || getElementTypeOrSelf(value()) == element)
    return *this;
  Type type = withElement(value().getType(), element);
  Type own = getElementTypeOrSelf(value());
  if (own.isIndex() || element.isIndex())
    return {*builder, arith::IndexCastOp::create(*builder, type, value())};
  if (own.isInteger() && isa<FloatType>(element))
    return {*builder, arith::SIToFPOp::create(*builder, type, value())};
  if (isa<FloatType>(own) && element.isInteger())
    return {*builder, arith::FPToSIOp::create(*builder, type, value())};
  bool widens = own.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth();
  if (own.isInteger())
    return {*builder, widens ? Value(arith::ExtSIOp::create(*builder, type, value()))
                             : Value(arith::TruncIOp::create(*builder, type, value()))};
  return {*builder, widens ? Value(arith::ExtFOp::create(*builder, type, value()))
                           : Value(arith::TruncFOp::create(*builder, type, value()))};
}

Expr Expr::bitcast(Type element) const {
  Type type = withElement(value().getType(), element);
  return {*builder, arith::BitcastOp::create(*builder, type, value())};
}

Expr operator+(Expr lhs, Expr rhs) {
  return arithmetic<arith::AddFOp, arith::AddIOp>(lhs, rhs, std::plus());
}
Expr operator-(Expr lhs, Expr rhs) {
  return arithmetic<arith::SubFOp, arith::SubIOp>(lhs, rhs, std::minus());
}
Expr operator*(Expr lhs, Expr rhs) {
  return arithmetic<arith::MulFOp, arith::MulIOp>(lhs, rhs, std::multiplies());
}
Expr operator/(Expr lhs, Expr rhs) {
  return arithmetic<arith::DivFOp, arith::DivUIOp>(lhs, rhs, std::divides());
}
Expr operator%(Expr lhs, Expr rhs) {
  return arithmetic<arith::RemFOp, arith::RemUIOp>(lhs, rhs, std::modulus());
}
Expr operator<<(Expr lhs, Expr rhs) { return Operands({lhs, rhs}).build<arith::ShLIOp>(); }
Expr operator>>(Expr lhs, Expr rhs) { return Operands({lhs, rhs}).build<arith::ShRUIOp>(); }
Expr operator&(Expr lhs, Expr rhs) { return Operands({lhs, rhs}).build<arith::AndIOp>(); }
Expr operator^(Expr lhs, Expr rhs) { return Operands({lhs, rhs}).build<arith::XOrIOp>(); }

Expr operator<(Expr lhs, Expr rhs) {
  if (lhs.known() && rhs.known())
    return *lhs.known() < *rhs.known();
  return Operands({lhs, rhs}).compare(arith::CmpFPredicate::OLT, arith::CmpIPredicate::slt);
}

Expr equal(Expr lhs, Expr rhs) {
  if (lhs.known() && rhs.known())
    return *lhs.known() == *rhs.known();
  return Operands({lhs, rhs}).compare(arith::CmpFPredicate::OEQ, arith::CmpIPredicate::eq);
}

Expr select(Expr condition, Expr ifTrue, Expr ifFalse) {
  if (condition.known())
    return *condition.known() ? ifTrue : ifFalse;
  ImplicitLocOpBuilder &builder = condition.getBuilder();
  if (ifTrue.isLiteral() && ifFalse.isLiteral()) {
    Type element = ifTrue.known() && ifFalse.known() ? Type(builder.getIndexType())
                                                     : Type(builder.getF32Type());
    ifTrue = {builder, ifTrue.materialize(builder, element)};
  }
  Type type = Operands({ifTrue, ifFalse}).type;
  if (condition.isVector())
    type = withElement(condition.value().getType(), getElementTypeOrSelf(type));
  Value chosen = ifTrue.materialize(builder, type);
  Value otherwise = ifFalse.materialize(builder, type);
  return {builder, arith::SelectOp::create(builder, condition.value(), chosen, otherwise)};
}

Expr min(Expr lhs, Expr rhs) { return select(rhs < lhs, rhs, lhs); }
Expr max(Expr lhs, Expr rhs) { return select(lhs < rhs, rhs, lhs); }

Expr fma(Expr a, Expr b, Expr c) { return Operands({a, b, c}).build<math::FmaOp>(); }
Expr exp(Expr x) { return Operands(x).build<math::ExpOp>(); }
Expr log(Expr x) { return Operands(x).build<math::LogOp>(); }
Expr erf(Expr x) { return Operands(x).build<math::ErfOp>(); }
Expr sin(Expr x) { return Operands(x).build<math::SinOp>(); }
Expr cos(Expr x) { return Operands(x).build<math::CosOp>(); }
Expr sqrt(Expr x) { return Operands(x).build<math::SqrtOp>(); }

Expr evaluatePolynomial(ArrayRef<double> coefficients, Expr x) {
  Expr sum = coefficients.back();
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}

} // namespace kiln::graph
