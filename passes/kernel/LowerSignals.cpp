// Lowers a convolution to im2col and a matmul for each group.
#include "dialects/kernel/Kernel.h"
#include "passes/kernel/Lowering.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace kiln {

namespace {

/// Builds the matmuls of a convolution. In both operands K runs over all channels of one tap, then
/// over those of the next, so the input is read in contiguous ranges. `hoist-weights` moves the
/// reordering of the weight into `bind`.
class ConvGemms {
public:
  ConvGemms(ImplicitLocOpBuilder &builder, graph::ConvOp op)
      : b(builder), op(op), taps(op.getWeight().getType().getDimSize(1)),
        inputs(op.getInput().getType().getDimSize(1) / op.getGroups()),
        outputs(op.getType().getDimSize(1) / op.getGroups()) {
    if (!op.getGain())
      return;
    Value squares =
        sumDownColumns(b, {op.getWeight()}, [](ArrayRef<Expr> x) { return x[0] * x[0]; });
    tapScales = mapElements(b, squares.getType(), {op.getGain(), squares},
                            [](ArrayRef<Expr> x) { return x[0] / sqrt(x[1]); });
  }

  Value multiply(int64_t group) {
    // The group's number is an operand and not a literal, so that all groups share one kernel.
    Expr number =
        op.getGroups() == 1 ? Expr(0) : Expr(b, arith::ConstantIntOp::create(b, group, 32));
    Value weight = reorderWeight(number);
    return kernel::MatmulOp::create(b, withColumns(outputs, b.getF32Type()), unfold(number), weight,
                                    /*transpose_lhs=*/false, /*transpose_rhs=*/true, {});
  }

private:
  RankedTensorType withColumns(int64_t columns, Type element) {
    return graph::getRowsType(graph::getRows(op.getType()), columns, element);
  }

  Value reorderWeight(Expr group) {
    Type type = op.getWeight().getType().clone({outputs, taps * inputs});
    return mapElements(b, type, {}, [&](ArrayRef<Expr>) {
      Expr output = group.convert(b.getIndexType()) * outputs + getLoopIndex(b, 0);
      Expr column = getLoopIndex(b, 1);
      Expr tap = column / inputs;
      Expr value = readElement(b, op.getWeight(), {output * inputs + column % inputs, tap});
      return tapScales ? value * readElement(b, tapScales, {tap}) : value;
    });
  }

  /// Whether the matmul can read the im2col matrix straight from the input. The taps of a window
  /// are adjacent only without groups and padding. A GPU has no microkernel, and an integer matmul
  /// reads a quantized copy.
  bool canUnfoldInPlace(RankedTensorType windows) {
    auto target = kernel::TargetAttr::lookup(op);
    graph::DecisionsAttr decisions = graph::getDecisions(op);
    if (op.getGroups() != 1 || op.getLength() || !target || !decisions.getFuseEpilogue() ||
        isa_and_present<IntegerType>(decisions.getPrecision()))
      return false;
    return target.getMicrokernel(windows.getElementType())
        .canReadInPlace(windows, op.getStride() * inputs);
  }

  /// The im2col matrix of one group: a view if possible, and otherwise a gather.
  Value unfold(Expr group) {
    RankedTensorType type = withColumns(taps * inputs, op.getInput().getType().getElementType());
    if (canUnfoldInPlace(type))
      return kernel::UnfoldOp::create(b, type, op.getInput(), op.getStride());
    return mapElements(b, type, {}, [&](ArrayRef<Expr>) {
      Expr column = getLoopIndex(b, 1);
      Expr tap = column / inputs;
      Expr row = getLoopIndex(b, 0) * op.getStride() + tap - op.getPadding();
      Expr inside = row;
      if (op.getLength())
        inside = clamp(row, 0, readElement(b, op.getLength(), {}).convert(b.getIndexType()) - 1);
      Expr channel = group.convert(b.getIndexType()) * inputs + column % inputs;
      Expr value = readElement(b, op.getInput(), {inside, channel});
      return op.getLength() ? select(equal(row, inside), value, 0.0) : value;
    });
  }

  ImplicitLocOpBuilder &b;
  graph::ConvOp op;
  /// `inputs` and `outputs` count the channels of one group.
  int64_t taps, inputs, outputs;
  Value tapScales;
};

} // namespace

static Value lowerConv(ImplicitLocOpBuilder &b, graph::ConvOp op) {
  ConvGemms conv(b, op);
  auto matmuls = llvm::map_to_vector(llvm::seq<int64_t>(op.getGroups()),
                                     [&](int64_t group) { return conv.multiply(group); });
  if (matmuls.size() == 1)
    return mapElements(b, op.getType(), {matmuls[0], perColumn(op.getBias())},
                       [](ArrayRef<Expr> x) { return x[0] + x[1]; });
  int64_t width = op.getType().getDimSize(1) / std::ssize(matmuls);
  return mapElements(b, op.getType(), {perColumn(op.getBias())}, [&](ArrayRef<Expr> x) {
    Expr row = getLoopIndex(b, 0), column = getLoopIndex(b, 1);
    Expr group = column / width, offset = column % width, sum = 0.0;
    for (auto [number, matmul] : llvm::enumerate(matmuls))
      sum = select(equal(group, number), readElement(b, matmul, {row, offset}), sum);
    return sum + x[0];
  });
}

void addSignalLowerings(RewritePatternSet &patterns) { addLowering(patterns, lowerConv); }

} // namespace kiln
