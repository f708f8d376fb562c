// Turns the precision that is requested for each op into the one that it will have.
#include "dialects/graph/Annotations.h"
#include "passes/DecisionReport.h"
#include "passes/Passes.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace kiln {

#define GEN_PASS_DEF_RESOLVEPRECISION
#include "passes/Passes.h.inc"

namespace {

/// As a decision file spells it. A null type stands for fp32.
StringRef getPrecisionName(Type precision) {
  if (!precision)
    return "fp32";
  if (precision.isBF16())
    return "bf16";
  if (precision.isF16())
    return "fp16";
  if (precision.isTF32())
    return "tf32";
  return precision.isInteger(8) ? "int8" : "int16";
}

/// Why the op's input cannot be smoothed, or an empty string.
std::string findSmoothingObstacle(Operation *op, ArrayRef<int64_t> pairs) {
  if (getPrecisionName(graph::getDecisions(op).getPrecision()) != "int8")
    return "its precision is not int8";
  // Each rank would have only some of the input channels.
  if (graph::getDecisions(op).getShard() == graph::Shard::Row)
    return "it is sharded by row";
  auto linear = dyn_cast<graph::LinearOp>(op);
  if (!linear)
    return "it is a convolution";
  int64_t channels = linear.getWeight().getType().getDimSize(1);
  for (size_t i = 0; i < pairs.size(); i += 2)
    if (pairs[i] >= channels)
      return "its input has only the channels 0 to " + std::to_string(channels - 1);
  return "";
}

void resolveSmoothing(Operation *op) {
  DenseI64ArrayAttr pairs = graph::getDecisions(op).getSmoothing();
  if (!pairs)
    return;
  if (std::string obstacle = findSmoothingObstacle(op, pairs); !obstacle.empty()) {
    reportDeclined(op, "smoothing", "none", obstacle);
    graph::clearSmoothing(op);
  }
}

void resolveGelu(Operation *op) {
  if (!graph::getDecisions(op).getApproximateGelu())
    return;
  auto activation = dyn_cast<graph::ActivationOp>(op);
  if (activation && activation.getFunction() == graph::Activation::Gelu) {
    activation.setFunction(graph::Activation::GeluTanh);
    reportApplied(op, "approximate_gelu", "true");
  } else if (op->walk([](math::ErfOp) { return WalkResult::interrupt(); }).wasInterrupted()) {
    reportDeclined(op, "approximate_gelu", "false", "it is a formula of erf, and not a GELU op");
  }
}

/// Only the fused kernel can quantize an attention's operands.
bool isFusableAttention(Operation *op) {
  return isa<graph::ScoresOp, graph::PvOp>(op) && graph::getDecisions(op).getFuseAttention();
}

class ResolvePrecision : public impl::ResolvePrecisionBase<ResolvePrecision> {
public:
  using Base::Base;

private:
  struct Choice {
    Type precision;
    /// Empty if `precision` is the requested one.
    StringRef reason;
  };

  void runOnOperation() override {
    bool isTraining = graph::EntryOp::findDifferentiated(getOperation()) != nullptr;
    getOperation().walk([&](Operation *op) {
      if (graph::getDecisions(op).getPrecision())
        resolve(op, isTraining);
      resolveSmoothing(op);
      resolveGelu(op);
    });
  }

  void resolve(Operation *op, bool isTraining) const {
    Choice choice = choose(op, isTraining);
    // A table of relative positions is read whole by one op, which has no 16-bit form.
    bool isBiasTable = isa<graph::TransposeOp, graph::ReshapeOp>(op) &&
                       op->getOperand(0).getDefiningOp<graph::ReadOp>();
    if (isBiasTable && choice.precision)
      choice = {nullptr, "a bias table is always fp32"};
    graph::setPrecision(op, choice.precision);
    // Other ops, such as an attention's softmax, only carry their module's precision along.
    if (isBiasTable || isa<graph::Narrowable>(op))
      reportApplied(op, "precision", getPrecisionName(choice.precision), choice.reason);
  }

  Choice choose(Operation *op, bool isTraining) const {
    graph::DecisionsAttr decisions = graph::getDecisions(op);
    Type requested = decisions.getPrecision();
    if (requested.isInteger(8))
      return chooseForInt8(op);
    if (requested.isInteger(16))
      return chooseForInt16(op, isTraining);
    // A lookup has no arithmetic to speed up, and training keeps its table in fp32 in any case.
    if (isTraining && decisions.getPrecisionIsDefault() && isa<graph::GatherOp>(op) &&
        isa<BFloat16Type, Float16Type>(requested))
      return {nullptr, "embeddings are trained in fp32, as under autocast"};
    return {requested};
  }

  Choice chooseForInt8(Operation *op) const {
    graph::DecisionsAttr decisions = graph::getDecisions(op);
    Type fallback = hasFastBf16 ? BFloat16Type::get(op->getContext()) : Type();
    if (!fallback && hasFastInt16 && isFusableAttention(op))
      fallback = IntegerType::get(op->getContext(), 16);
    if (!isa<graph::LinearOp, graph::ConvOp>(op))
      return {fallback, "only linear ops are int8"};
    // A head has little arithmetic to speed up, and no later layer to average its errors out.
    if (decisions.getPrecisionIsDefault() && !isInLayer(op))
      return {fallback, "only the layers are int8"};
    return {decisions.getPrecision()};
  }

  /// The fallback is always fp32, because bf16 would cause most of such a model's error.
  Choice chooseForInt16(Operation *op, bool isTraining) const {
    // The gradient of a softmax over more classes has many elements that would round to zero.
    constexpr int64_t maxTrainedClasses = 1024;
    graph::DecisionsAttr decisions = graph::getDecisions(op);
    if (isFusableAttention(op))
      return isTraining ? Choice{nullptr, "attention is trained in fp32"}
                        : Choice{decisions.getPrecision()};
    if (!isa<graph::LinearOp, graph::ConvOp>(op))
      return {nullptr, "only linear ops and fused attention are int16"};
    if (decisions.getPrecisionIsDefault() && !isInLayer(op)) {
      if (isa<graph::ConvOp>(op))
        return {nullptr, "a convolution would need a copy of its windows in int16"};
      if (isTraining && graph::getColumns(op->getResult(0)) > maxTrainedClasses)
        return {nullptr, "a wide head is trained in fp32"};
    }
    return {decisions.getPrecision()};
  }

  bool isInLayer(Operation *op) const {
    return llvm::any_of(graph::getModulePaths(op->getLoc()), [&](StringRef path) {
      return llvm::any_of(layers, [&](const std::string &layer) {
        return path == layer || path.starts_with(layer + ".");
      });
    });
  }
};

} // namespace
} // namespace kiln
