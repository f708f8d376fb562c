// Adds the entry point `self_check`, which a GPU runs before it trusts attention on tensor cores.
// It computes each kind of attention that the program has, both fused and unfused, on generated
// data.
#include "dialects/graph/Backward.h"
#include "dialects/kernel/GenericAnalysis.h"
#include "passes/Passes.h"
#include "passes/kernel/Generics.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

#include <cmath>

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_ADDSELFCHECK
#include "passes/Passes.h.inc"

namespace {

/// The check has two sequences. The first spans two tiles of keys, and each ends in a partial tile.
constexpr int64_t firstLength = 70, checkedRows = 81;
/// The window that stands in for a program's own, which may be longer than those sequences.
constexpr int64_t checkedWindow = 20;
/// The tolerance, in units in the last place. The probabilities and the result are each rounded
/// once, by at most half a unit, whereas a misplaced element gives an error as large as the result.
constexpr double allowedUlps = 2;

class SelfCheck {
public:
  explicit SelfCheck(ModuleOp module) : b(module.getLoc(), module) {
    b.setInsertionPointToEnd(module.getBody());
    b.createBlock(
        &graph::EntryOp::create(b, "self_check", graph::EntryRole::SelfCheck).getRegion());
    auto sequences = graph::RowsAttr::get(b.getContext(), "check_sequences", 2);
    spans = mapElements(b, graph::getRowsType(sequences, 2, b.getI32Type()), {}, [&](auto) {
      Expr edge = getLoopIndex(b, 0) + getLoopIndex(b, 1);
      return min(edge * firstLength, checkedRows);
    });
  }

  void check(graph::HeadsAttr heads, FloatType element, bool withGradient) {
    Type wide = getRowsOf(heads.getSize(), b.getF32Type());
    Type scoresType = getRowsOf({1, firstLength}, b.getF32Type());
    FloatAttr scale = b.getF32FloatAttr(1 / std::sqrt(heads.getSize())), one = b.getF32FloatAttr(1);
    auto score = [&](Value lhs, Value rhs, FloatAttr factor) -> Value {
      return graph::ScoresOp::create(b, scoresType, lhs, rhs, spans, /*mask=*/nullptr,
                                     /*column_spans=*/nullptr, heads, factor);
    };
    auto pv = [&](Value probabilities, Value rows, FloatAttr factor, bool transposed) -> Value {
      return graph::PvOp::create(b, wide, probabilities, rows, spans, /*column_spans=*/nullptr,
                                 heads, factor, transposed ? b.getUnitAttr() : nullptr);
    };
    Type narrow = getRowsOf(heads.getSize(), element);
    std::array given{generateInput(narrow), generateInput(narrow), generateInput(narrow)};
    auto [query, key, value] = given;

    Value probabilities = graph::SoftmaxOp::create(b, score(query, key, scale));
    auto forward = graph::AttentionOp::create(
        b, wide, /*log_sum_exp=*/nullptr, given, spans, /*mask=*/nullptr, /*rng_keys=*/nullptr,
        /*key=*/nullptr, /*positions=*/nullptr, /*buckets=*/nullptr, /*query_terms=*/nullptr,
        /*key_terms=*/nullptr, heads, scale, /*rate=*/nullptr);
    forward->setAttr(kernel::tensorCoresMark, b.getUnitAttr());
    compare(forward.getResult(), pv(probabilities, value, one, false), element);
    if (!withGradient)
      return;
    Value gradient = generateInput(wide);
    auto fused = graph::AttentionGradOp::create(
        b, SmallVector<Type>(3, wide), gradient, given, spans, /*mask=*/nullptr,
        /*rng_keys=*/nullptr, /*key=*/nullptr, /*positions=*/nullptr, /*buckets=*/nullptr,
        /*query_terms=*/nullptr, /*key_terms=*/nullptr, heads, scale, /*rate=*/nullptr,
        /*output=*/nullptr, /*log_sum_exp=*/nullptr);
    fused->setAttr(kernel::tensorCoresMark, b.getUnitAttr());
    Value dScores = graph::getSoftmaxGradient(b, probabilities, score(gradient, value, one));
    compare(fused.getResult(0), pv(dScores, key, scale, false), element);
    compare(fused.getResult(1), pv(dScores, query, scale, true), element);
    compare(fused.getResult(2), pv(probabilities, gradient, one, true), element);
  }

  void finish() { graph::OutputOp::create(b, "error", worst); }

private:
  Type getRowsOf(ArrayRef<int64_t> features, Type element) {
    auto rows = graph::RowsAttr::get(b.getContext(), "check_tokens", checkedRows);
    return graph::getRowsType(rows, features, element);
  }

  /// Pseudorandom values from -2 to 2, which every format holds exactly.
  Value generateInput(Type type) {
    Value seed = arith::ConstantIntOp::create(b, ++generatedInputs, 32);
    return mapElements(b, type, {}, [&](auto) {
      Expr place = (getLoopIndex(b, 0) * 128 + getLoopIndex(b, 1)).convert(b.getI32Type());
      Expr bits = (place * 16 + Expr(b, seed)) * 0x2545f491;
      bits = (bits ^ (bits >> 15)) * 0x2545f491 >> 25;
      return Expr(b, arith::SIToFPOp::create(b, b.getF32Type(), (bits - 64).value())) / 32.0;
    });
  }

  void compare(Value fused, Value unfused, FloatType element) {
    auto square = [](Expr x) { return x * x; };
    Value size = sumAll(b, sumAlongRows(b, {unfused}, [&](auto x) { return square(x[0]); }));
    Value difference =
        sumAll(b, sumAlongRows(b, {fused, unfused}, [&](auto x) { return square(x[0] - x[1]); }));
    FloatType rounded = element.isF32() ? FloatTF32Type::get(b.getContext()) : element;
    double allowed = std::ldexp(allowedUlps, 1 - static_cast<int>(rounded.getFPMantissaWidth()));
    Value error = mapElements(b, size.getType(), {difference, size},
                              [&](auto x) { return sqrt(x[0] / x[1]) / allowed; });
    if (worst)
      error = mapElements(b, size.getType(), {worst, error},
                          [](auto x) { return select(equal(x[1], x[1]), max(x[0], x[1]), x[1]); });
    worst = error;
  }

  ImplicitLocOpBuilder b;
  Value spans, worst;
  int64_t generatedInputs = 0;
};

struct AddSelfCheck : impl::AddSelfCheckBase<AddSelfCheck> {
  void runOnOperation() override {
    llvm::MapVector<std::pair<graph::HeadsAttr, Type>, bool> hasGradient;
    auto note = [&](auto op) -> bool & {
      auto window = op.getHeads().getWindow() ? std::optional(checkedWindow) : std::nullopt;
      auto heads = graph::HeadsAttr::get(&getContext(), 1, op.getHeads().getSize(), firstLength,
                                         op.getHeads().getCausal(), window, /*group=*/1);
      return hasGradient[{heads, getElementTypeOrSelf(op.getProjections()[0])}];
    };
    getOperation().walk([&](graph::AttentionOp op) {
      if (op->hasAttr(kernel::tensorCoresMark))
        note(op);
    });
    getOperation().walk([&](graph::AttentionGradOp op) {
      if (op->hasAttr(kernel::tensorCoresMark))
        note(op) = true;
    });
    if (hasGradient.empty())
      return;
    SelfCheck builder(getOperation());
    for (auto [kind, withGradient] : hasGradient)
      builder.check(kind.first, cast<FloatType>(kind.second), withGradient);
    builder.finish();
  }
};

} // namespace
} // namespace kiln
