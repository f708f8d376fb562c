// Lowers the primitives that compute a formula or rearrange a tensor.
#include "dialects/graph/Primitives.h"
#include "dialects/graph/ScalarBody.h"
#include "dialects/kernel/Kernel.h"
#include "passes/kernel/Lowering.h"

using namespace mlir;

namespace kiln {

using graph::getColumns;

static SmallVector<Access> getBroadcasts(ValueRange inputs) {
  return llvm::map_to_vector(inputs, [](Value input) {
    return graph::getRows(input.getType()) ? Access(input) : perColumn(input);
  });
}

static Expr inlineBody(ImplicitLocOpBuilder &b, Block &body, ArrayRef<Expr> elements) {
  Expr result = graph::Evaluation(b, body, elements).getResult();
  for (auto index : llvm::make_early_inc_range(b.getInsertionBlock()->getOps<graph::IndexOp>())) {
    ImplicitLocOpBuilder here(b.getLoc(), index);
    Value own = getLoopIndex(here, index.getDimension()).convert(b.getI32Type()).value();
    if (result.value() == index)
      result = {b, own};
    index.replaceAllUsesWith(own);
    index.erase();
  }
  return result;
}

static Value lowerElementwise(ImplicitLocOpBuilder &b, graph::ElementwiseOp op) {
  return mapElements(b, op.getType(), getBroadcasts(op.getInputs()),
                     [&](ArrayRef<Expr> x) { return inlineBody(b, *op.getBody(), x); });
}

static Value lowerReduce(ImplicitLocOpBuilder &b, graph::ReduceOp op) {
  bool isLast = std::cmp_equal(op.getDimension() + 1, op.getLoopType().getRank());
  auto sum = isLast ? sumAlongRows : sumDownColumns;
  auto reduce = op.getFunction() == graph::Reduction::Max ? maxAlongRows : sum;
  return reduce(b, getBroadcasts(op.getInputs()),
                [&](ArrayRef<Expr> x) { return inlineBody(b, *op.getBody(), x); });
}

static Value lowerConstant(ImplicitLocOpBuilder &b, graph::ConstantOp op) {
  return mapElements(b, op.getType(), {}, [&](ArrayRef<Expr>) {
    return Expr(b, kernel::LookUpOp::create(b, op.getType().getElementType(), op.getValue(),
                                            getLoopIndex(b, 0).value()));
  });
}

/// A tensor of `type`, each element of which `read` derives from its indices.
static Value rearrange(ImplicitLocOpBuilder &b, RankedTensorType type,
                       function_ref<Expr(SmallVector<Expr>)> read) {
  return mapElements(b, type, {}, [&](ArrayRef<Expr>) {
    return read(llvm::map_to_vector(llvm::seq(type.getRank()),
                                    [&](int64_t loop) { return getLoopIndex(b, loop); }));
  });
}

static Value lowerSlice(ImplicitLocOpBuilder &b, graph::SliceOp op) {
  return rearrange(b, op.getType(), [&](SmallVector<Expr> indices) {
    indices.back() = indices.back() + op.getFirst();
    return readElement(b, op.getInput(), indices);
  });
}

/// The element of `part` at these indices if its columns start at `first`, and `outside` if it has
/// none there. The remainder keeps the index in bounds. Unlike a clamp it also keeps the index
/// contiguous, if the columns start at a multiple of their number, as those of equal parts do.
static Expr readPart(ImplicitLocOpBuilder &b, Value part, int64_t first, SmallVector<Expr> indices,
                     Expr outside) {
  int64_t width = getColumns(part), shift = llvm::alignTo(first, width) - first;
  Expr column = shift == 0 ? indices.back() : indices.back() + shift;
  indices.back() = column % width;
  Expr element = readElement(b, part, indices);
  return select(equal(column / width, (first + shift) / width), element, outside);
}

static Value lowerPad(ImplicitLocOpBuilder &b, graph::PadOp op) {
  return rearrange(b, op.getType(), [&](SmallVector<Expr> indices) {
    return readPart(b, op.getInput(), op.getFirst(), std::move(indices), 0.0);
  });
}

static Value lowerResize(ImplicitLocOpBuilder &b, graph::ResizeOp op) {
  int64_t rows = op.getInput().getType().getDimSize(0);
  return rearrange(b, op.getType(), [&](SmallVector<Expr> indices) {
    if (op.getType().getDimSize(0) <= rows)
      return readElement(b, op.getInput(), indices);
    Expr row = std::exchange(indices[0], min(indices[0], rows - 1));
    return select(row < rows, readElement(b, op.getInput(), indices),
                  op.getFill().convertToDouble());
  });
}

static Value lowerConcat(ImplicitLocOpBuilder &b, graph::ConcatOp op) {
  return rearrange(b, op.getType(), [&](const SmallVector<Expr> &indices) {
    Expr element = 0.0;
    int64_t first = 0;
    for (Value part : op.getParts()) {
      element = readPart(b, part, first, indices, element);
      first += getColumns(part);
    }
    return element;
  });
}

static Value lowerReshape(ImplicitLocOpBuilder &b, graph::ReshapeOp op) {
  SmallVector<int64_t> from = graph::getBoundShape(op.getInput().getType());
  SmallVector<int64_t> to = graph::getBoundShape(op.getType());
  // A row keeps its index, and only the other dimensions are flattened.
  size_t first = graph::getRows(op.getType()) && op.isRowWise() ? 1 : 0;
  return rearrange(b, op.getType(), [&](const SmallVector<Expr> &indices) {
    Expr flat = 0;
    for (size_t loop = first; loop < to.size(); ++loop)
      flat = loop == first ? indices[loop] : flat * to[loop] + indices[loop];
    SmallVector<Expr> source(ArrayRef(indices).take_front(first));
    source.resize(from.size(), 0);
    for (size_t dimension = from.size(); dimension-- > first;) {
      source[dimension] = dimension == first ? flat : flat % from[dimension];
      flat = flat / from[dimension];
    }
    return readElement(b, op.getInput(), source);
  });
}

static Value lowerTranspose(ImplicitLocOpBuilder &b, graph::TransposeOp op) {
  return rearrange(b, op.getType(), [&](const SmallVector<Expr> &indices) {
    SmallVector<Expr> source = indices;
    for (auto [index, dimension] : llvm::zip_equal(indices, op.getPermutation()))
      source[dimension] = index;
    return readElement(b, op.getInput(), source);
  });
}

void addPrimitiveLowerings(RewritePatternSet &patterns) {
  addLowering(patterns, lowerElementwise);
  addLowering(patterns, lowerReduce);
  addLowering(patterns, lowerConstant);
  addLowering(patterns, lowerSlice);
  addLowering(patterns, lowerPad);
  addLowering(patterns, lowerResize);
  addLowering(patterns, lowerConcat);
  addLowering(patterns, lowerReshape);
  addLowering(patterns, lowerTranspose);
}

} // namespace kiln
