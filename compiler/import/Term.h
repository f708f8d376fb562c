// A formula for one element of a tensor, in terms of that element's coordinates. The importer keeps
// each tensor as a term until an op needs it in memory, so a view only substitutes coordinates, and
// whatever depends on positions alone, such as a mask, can be evaluated at compile time.
//
// Integers and booleans are floats too, which are exact up to 2^24.

#pragma once

#include "dialects/graph/Graph.h"
#include "runtime/base/Error.h"

#include <deque>
#include <map>

namespace kiln::aten {

using llvm::ArrayRef;
using llvm::SmallVector;

constexpr double largestExactInteger = 1 << 24;
constexpr double infinity = std::numeric_limits<double>::infinity();

/// The size of an axis: a constant, the batch size, or floor((length + offset) / divisor).
struct Extent {
  enum Kind { Static, Batch, Length } kind = Static;
  int64_t size = 1, offset = 0, divisor = 1;

  /// Each sequence runs alone, so the batch size is one.
  int64_t at(int64_t length) const {
    return kind == Length ? std::max<int64_t>(length + offset, 0) / divisor : size;
  }
  auto operator<=>(const Extent &) const = default;
};

/// A coordinate. One dimension of a tensor may consist of several, such as the batch and the heads.
struct Axis {
  int id = 0;
  Extent extent;

  bool isStatic() const { return extent.kind == Extent::Static; }
  bool isBatch() const { return extent.kind == Extent::Batch; }
  bool isLength() const { return extent.kind == Extent::Length; }
  bool operator==(const Axis &other) const { return id == other.id; }
};

using Axes = SmallVector<Axis, 4>;

Axes join(ArrayRef<Axis> first, ArrayRef<Axis> second);
Axes without(ArrayRef<Axis> axes, ArrayRef<Axis> removed);
Axes within(ArrayRef<Axis> axes, ArrayRef<Axis> kept);
Axes lengthsOf(ArrayRef<Axis> axes);
/// The product of their extents for sequences of this length. Throws if that is absurdly large.
int64_t countElements(ArrayRef<Axis> axes, int64_t length = 1);

struct Range {
  double low = -infinity, high = infinity;

  /// Whether its values vanish in any sum, as the exponential of a hidden score does.
  bool isNegligible() const { return std::max(-low, high) < 1e-30; }
};

enum class Op {
  Literal,
  /// The coordinate along an axis.
  Index,
  /// An axis's extent, as the model sees it. That of a length includes the padding.
  Size,
  /// An axis's extent, where the result is the same with and without padding.
  Count,
  /// The padding mask at the position that is its operand.
  IsReal,
  /// An element of a Source, with an operand for each coordinate. One out of range is clamped.
  Load,
  Add,
  Sub,
  Mul,
  Div,
  Min,
  Max,
  Less,
  Equal,
  Select,
  /// As Python's // and %.
  Quotient,
  Remainder,
  Floor,
  Exp,
  Log,
  Sqrt,
  Erf,
  Sin,
  Cos,
};

class Terms;
struct Source;
struct TermNode;

/// Equal terms are the same node, so comparing two takes no time.
class Term {
public:
  Term(const TermNode *node = nullptr) : node(node) {}

  const TermNode *operator->() const { return node; }
  const TermNode *get() const { return node; }
  explicit operator bool() const { return node != nullptr; }
  auto operator<=>(const Term &) const = default;

private:
  const TermNode *node;
};

/// A tensor in memory, or a constant.
struct Source {
  /// Null until first needed, for an input, a parameter or a constant.
  mlir::Value value;
  std::function<mlir::Value()> create;
  /// The elements of a constant.
  std::vector<float> elements;
  /// Its values for the shortest and for the longest sequences.
  Range shortest, longest;
  /// What the model computes at the padded positions of its last length, if that is a constant.
  std::optional<double> atPadding;
  /// The index of the input that it is, or -1.
  int input = -1;
  /// For attention's scores and weights: the heads, and the module that attends.
  graph::HeadsAttr heads;
  std::string path;
  /// If it is a sum over static axes: the summand, its own axes, and those that were summed.
  Term summand;
  Axes axes, summed;
};

struct TermNode {
  Terms *terms;
  Op op;
  SmallVector<Term, 3> operands;
  double literal = 0;
  /// For Index, Size and Count.
  Axis axis;
  /// For Load: the source, and its shape in row-major order.
  Source *source = nullptr;
  SmallVector<Extent, 3> shape;

  /// The coordinates that it depends on, in the order in which they appear.
  Axes axes;
  /// Whether it can be evaluated at compile time.
  bool isKnown = true;
  /// Whether it contains a Size or a Count, an IsReal, and a Load.
  bool hasSize = false, hasMask = false, hasLoad = false;
  /// The number of nodes, counting each use.
  int64_t weight = 1;

  bool is(double value) const { return op == Op::Literal && literal == value; }
  bool uses(Axis other) const { return llvm::is_contained(axes, other); }
};

/// Where a term is evaluated.
struct Point {
  /// The length of the sequence, and how much of it is not padding.
  int64_t length = 1, real = INT64_MAX;
  int64_t batchSize = 1;
  /// By the ids of the axes. The others are zero.
  llvm::SmallDenseMap<int, double, 8> coordinates = decltype(coordinates)();
  /// Stands in for the loads that are not constants.
  llvm::function_ref<double(Term, const Point &)> load;
};

/// A constant, plus a multiple of each of several terms that are not sums themselves.
struct LinearForm {
  double constant = 0;
  llvm::MapVector<const TermNode *, double> factors;
};

/// Owns the terms of one import, and simplifies them as they are made.
class Terms {
public:
  explicit Terms(int64_t maxLength) : maxLength(maxLength) {}

  Axis createAxis(Extent extent) { return {++axisCount, extent}; }
  Axis createAxis(int64_t size) { return createAxis({Extent::Static, size}); }
  Source &createSource() { return sources.emplace_back(); }

  Term literal(double value);
  Term index(Axis axis);
  /// The row-major index of static axes, or the index of a single axis of any kind.
  Term index(ArrayRef<Axis> axes);
  Term size(Extent extent, Op op = Op::Size);
  Term load(Source &source, ArrayRef<Extent> shape, ArrayRef<Term> coordinates);
  Term load(Source &source, ArrayRef<Axis> axes);
  /// Stands for any element of a load's source, and has no axes. If nothing else bounds it, it is
  /// taken to be small beside the numbers that masks are written with.
  Term anyElementOf(Term load);
  Term apply(Op op, ArrayRef<Term> operands);
  /// Counts work at compile time, and throws once there has been too much.
  void spend(int64_t steps);

  const int64_t maxLength;

private:
  Term intern(TermNode node);
  Term simplify(Op op, ArrayRef<Term> operands);

  using Key =
      std::tuple<Op, uint64_t, int, Extent, Source *, std::vector<Term>, std::vector<Extent>>;
  std::map<Key, TermNode> nodes;
  std::deque<Source> sources;
  std::map<std::pair<double, double>, Source> standIns;
  int axisCount = 0;
  int64_t spent = 0;
};

/// A term, or a number that becomes one next to a term.
struct TermLike {
  TermLike(Term term) : term(term) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  TermLike(T number) : number(static_cast<double>(number)) {}

  Term term;
  double number = 0;
};

/// At least one operand must be a term.
Term apply(Op op, ArrayRef<TermLike> operands);

inline Term operator+(TermLike a, TermLike b) { return apply(Op::Add, {a, b}); }
inline Term operator-(TermLike a, TermLike b) { return apply(Op::Sub, {a, b}); }
inline Term operator*(TermLike a, TermLike b) { return apply(Op::Mul, {a, b}); }
inline Term operator/(TermLike a, TermLike b) { return apply(Op::Div, {a, b}); }
inline Term operator%(TermLike a, TermLike b) { return apply(Op::Remainder, {a, b}); }
inline Term quotient(TermLike a, TermLike b) { return apply(Op::Quotient, {a, b}); }
inline Term minimum(TermLike a, TermLike b) { return apply(Op::Min, {a, b}); }
inline Term maximum(TermLike a, TermLike b) { return apply(Op::Max, {a, b}); }
inline Term less(TermLike a, TermLike b) { return apply(Op::Less, {a, b}); }
inline Term equal(TermLike a, TermLike b) { return apply(Op::Equal, {a, b}); }
inline Term where(Term test, TermLike a, TermLike b) { return apply(Op::Select, {test, a, b}); }
inline Term negate(Term test) { return equal(test, 0); }
inline Term both(Term a, Term b) { return where(a, b, 0); }
inline Term absolute(Term x) { return where(less(x, 0), x * -1, where(equal(x, 0), 0, x)); }
inline Term roundDown(Term x) { return apply(Op::Floor, {x}); }
inline Term exponential(Term x) { return apply(Op::Exp, {x}); }
inline Term logarithm(Term x) { return apply(Op::Log, {x}); }
inline Term squareRoot(Term x) { return apply(Op::Sqrt, {x}); }

/// Replaces the outermost subterms for which `replace` returns a term.
Term rewrite(Term term, llvm::function_ref<Term(Term)> replace);
/// Replaces coordinates, by the ids of their axes.
Term substitute(Term term, const llvm::SmallDenseMap<int, Term> &coordinates);
/// The term as it is for a sequence that has no padding.
Term withoutPadding(Term term);
/// The distinct outermost subterms that `matches` accepts, from left to right.
SmallVector<Term> findSubterms(Term term, llvm::function_ref<bool(Term)> matches);
/// If the term is a load whose coordinates are different axes of the source's extents, those axes.
std::optional<Axes> getPlainAxes(Term term);

/// Rounds each step to fp32, as PyTorch does.
double evaluate(Term term, const Point &point);
/// The values at all coordinates of static axes, in row-major order.
std::vector<float> tabulate(Term term, ArrayRef<Axis> axes);
/// Bounds for sequences of up to this length.
Range getRange(Term term, int64_t length);
/// Bounds at a point, whatever the tensors that are not constants hold.
Range getRange(Term term, const Point &point);
LinearForm getLinearForm(Term term);

} // namespace kiln::aten
