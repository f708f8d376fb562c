// Arithmetic on IR values, written as C++ expressions.
#pragma once

#include "mlir/IR/Builders.h"

#include <concepts>
#include <optional>
#include <variant>

namespace kiln::graph {

/// An IR value, or a literal that takes the element type of the other operand. An operator builds
/// its op at the builder's insertion point, and broadcasts a scalar operand if the other is a
/// vector. Integer literals are folded at once, so a static size stays static.
///
/// Floating-point operations are never contracted or reassociated, so a formula rounds the same way
/// in every kernel that it is fused into.
class Expr {
public:
  Expr(mlir::ImplicitLocOpBuilder &builder, mlir::Value value) : builder(&builder), state(value) {}
  Expr(std::integral auto literal) : state(static_cast<int64_t>(literal)) {}
  Expr(double literal) : state(literal) {}

  /// The value of an integer literal.
  std::optional<int64_t> known() const;
  bool isLiteral() const { return builder == nullptr; }
  bool isVector() const;

  /// The IR value of an expression that is not a literal.
  mlir::Value value() const { return std::get<mlir::Value>(state); }
  mlir::ImplicitLocOpBuilder &getBuilder() const { return *builder; }

  /// The IR value as `type`: a literal becomes a constant, and a scalar is broadcast.
  mlir::Value materialize(mlir::ImplicitLocOpBuilder &builder, mlir::Type type) const;

  /// Converts to another element type. Integers are signed, and floats are truncated to them.
  Expr convert(mlir::Type element) const;
  /// The same bits in another element type.
  Expr bitcast(mlir::Type element) const;

private:
  mlir::ImplicitLocOpBuilder *builder = nullptr;
  std::variant<mlir::Value, int64_t, double> state;
};

Expr operator+(Expr lhs, Expr rhs);
Expr operator-(Expr lhs, Expr rhs);
Expr operator*(Expr lhs, Expr rhs);
/// Integer division, remainder and shifts are unsigned.
Expr operator/(Expr lhs, Expr rhs);
Expr operator%(Expr lhs, Expr rhs);
Expr operator<<(Expr lhs, Expr rhs);
Expr operator>>(Expr lhs, Expr rhs);
Expr operator&(Expr lhs, Expr rhs);
Expr operator^(Expr lhs, Expr rhs);
/// Integer comparisons are signed.
Expr operator<(Expr lhs, Expr rhs);
Expr equal(Expr lhs, Expr rhs);
Expr select(Expr condition, Expr ifTrue, Expr ifFalse);

/// A NaN in `lhs` propagates.
Expr min(Expr lhs, Expr rhs);
Expr max(Expr lhs, Expr rhs);
inline Expr clamp(Expr value, Expr low, Expr high) { return min(max(value, low), high); }
inline Expr ceilDiv(Expr value, Expr unit) { return (value + (unit - 1)) / unit; }
inline Expr roundUp(Expr value, Expr unit) { return ceilDiv(value, unit) * unit; }

/// a · b + c, with one rounding where the target can.
Expr fma(Expr a, Expr b, Expr c);
Expr exp(Expr x);
Expr log(Expr x);
Expr erf(Expr x);
Expr sin(Expr x);
Expr cos(Expr x);
Expr sqrt(Expr x);
inline Expr sigmoid(Expr x) { return 1.0 / (1.0 + exp(0.0 - x)); }
/// The coefficients are in order of rising power.
Expr evaluatePolynomial(llvm::ArrayRef<double> coefficients, Expr x);

/// Computes a value from one element of each of several tensors.
using Formula = llvm::function_ref<Expr(llvm::ArrayRef<Expr>)>;

inline Expr itself(llvm::ArrayRef<Expr> elements) { return elements[0]; }

} // namespace kiln::graph
