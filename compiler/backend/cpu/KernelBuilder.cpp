// Binds a kernel's arguments, and builds its task loop and vector loops.
#include "compiler/backend/cpu/KernelBuilder.h"

#include "compiler/backend/loops/Contiguity.h"
#include "runtime/device/cpu/KernelAbi.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace kiln::cpu {

/// The parameters of a KernelFunction.
enum KernelParameter { Arguments, NextTask, Threads, Scratch };

KernelBuilder::KernelBuilder(plan::KernelOp source, ModuleOp code, bool hasBf16Rounding)
    : LoopBuilder(*source.getBody(), code.getContext()), target(kernel::TargetAttr::lookup(source)),
      vectorWidth(2 * target.getLanes()) {
  if (isa<linalg::GenericOp>(kernel::getRoot(*body)))
    vectorWidth = loops::Contiguity::fitWidth(*body, vectorWidth);
  symbolOwner = code;
  roundsBf16 = hasBf16Rounding;
  Type pointer = LLVM::LLVMPointerType::get(getContext());
  setInsertionPointToEnd(code.getBody());
  function = func::FuncOp::create(*this, source.getSymName(),
                                  getFunctionType({pointer, pointer, getIndexType(), pointer}, {}));
  setInsertionPointToStart(function.addEntryBlock());
  setInsertionPoint(func::ReturnOp::create(*this));
  threads = {*this, function.getArgument(Threads)};

  Pointer words{{*this, function.getArgument(Arguments)}, getI64Type()};
  int64_t next = 0;
  for (Value operand : getOperands()) {
    Pointer word = words + next++;
    if (auto tensor = dyn_cast<RankedTensorType>(operand.getType())) {
      Expr address(*this, LLVM::LoadOp::create(*this, pointer, word.address.value()));
      buffers.try_emplace(operand, Pointer{address, tensor.getElementType()});
    } else {
      scalars.try_emplace(operand, load(word).convert(getIndexType()).convert(operand.getType()));
    }
  }
  for (graph::RowsAttr rows : plan::getRowSpaces(plan::getSignature(source)))
    rowCounts.try_emplace(rows, load(words + next++).convert(getIndexType()));
}

Pointer KernelBuilder::allocate(Type element, int64_t count) {
  Pointer scratch{{*this, function.getArgument(Scratch)}, getI8Type()};
  Pointer start{(scratch + scratchBytes).address, element};
  scratchBytes += llvm::alignTo(count * start.getElementBytes(), plan::AllocOp::alignment);
  return start;
}

void KernelBuilder::forEachTask(Expr count, LoopBody task) {
  auto claims = scf::WhileOp::create(*this, getIndexType(), ValueRange());
  Pointer counter{{*this, function.getArgument(NextTask)}, getI64Type()};
  when(equal(Expr(*this, claims.getResult(0)), taskCountRequest),
       [&] { store(counter, count.convert(getI64Type())); });

  InsertionGuard guard(*this);
  createBlock(&claims.getBefore());
  // Relaxed ordering is enough, because the runtime's barrier after each launch orders the tasks'
  // memory accesses.
  auto claimShared = [&] {
    Value claimed = LLVM::AtomicRMWOp::create(
        *this, LLVM::AtomicBinOp::add, counter.address.value(),
        Expr(1).materialize(*this, counter.element), LLVM::AtomicOrdering::monotonic);
    return SmallVector{Expr(*this, claimed)};
  };
  // On x86 an atomic waits for all stores of the previous task. A single thread avoids that cost.
  auto claimAlone = [&] {
    Expr claimed = load(counter);
    store(counter, claimed + 1);
    return SmallVector{claimed};
  };
  Expr number = choose(1 < threads, claimShared, claimAlone)[0].convert(getIndexType());
  scf::ConditionOp::create(*this, (number < count).value(), number.value());

  Block *block = createBlock(&claims.getAfter(), {}, getIndexType(), getLoc());
  task({*this, block->getArgument(0)});
  scf::YieldOp::create(*this);
}

static Lanes getLastLanes(KernelBuilder &b, Expr first, Expr end) {
  Lanes lanes = b.getLanes(first, b.getVectorWidth());
  lanes.mask = lanes.columns < end.convert(b.getI32Type());
  return lanes;
}

void KernelBuilder::forEachVector(Expr begin, Expr end, function_ref<void(const Lanes &)> step) {
  int64_t width = getVectorWidth();
  Expr rest = end - (end - begin) % width;
  loop(begin, rest, width, [&](Expr first) { step(getLanes(first, width)); });
  when(rest < end, [&] { step(getLastLanes(*this, rest, end)); });
}

Expr KernelBuilder::reduce(Expr end, Reduction reduction,
                           function_ref<Expr(const Lanes &, Expr)> step) {
  return reduceAll(end, reduction, [&](const Lanes &lanes, ArrayRef<Expr> partials) {
    return SmallVector{step(lanes, partials[0])};
  })[0];
}

SmallVector<Expr> KernelBuilder::reduceAll(Expr end, ArrayRef<Reduction> reductions, Steps steps) {
  auto start = [&](Reduction reduction) { return splat(reduction.neutral, getVectorWidth()); };
  return finishReducing(0, end, reductions, llvm::map_to_vector(reductions, start), steps);
}

Expr KernelBuilder::sumSlowTerms(Expr end, function_ref<Expr(const Lanes &)> getTerms) {
  int64_t width = getVectorWidth();
  Expr rest = end - end % (2 * width);
  Expr partial = fold(0, rest, 2 * width, splat(0, width), [&](Expr first, Expr carried) {
    Expr terms = getTerms(getLanes(first, 2 * width));
    Expr withFirst = carried + slice(terms, 0, width);
    return withFirst + slice(terms, width, width);
  });
  return finishReducing(rest, end, Reduction(), {partial},
                        [&](const Lanes &lanes, ArrayRef<Expr> sums) {
                          return SmallVector{sums[0] + getTerms(lanes)};
                        })[0];
}

SmallVector<Expr> KernelBuilder::finishReducing(Expr begin, Expr end,
                                                ArrayRef<Reduction> reductions,
                                                SmallVector<Expr> partials, Steps steps) {
  int64_t width = getVectorWidth();
  Expr rest = end - end % width;
  partials = foldAll(begin, rest, width, partials, [&](Expr first, ArrayRef<Expr> carried) {
    return steps(getLanes(first, width), carried);
  });
  auto withRest = [&] {
    Lanes lanes = getLastLanes(*this, rest, end);
    SmallVector<Expr> advanced = steps(lanes, partials);
    for (auto [next, partial] : llvm::zip_equal(advanced, partials))
      next = select(*lanes.mask, next, partial);
    return advanced;
  };
  SmallVector<Expr> results = choose(rest < end, withRest, [&] { return partials; });
  for (auto [result, reduction] : llvm::zip_equal(results, reductions))
    result = combineLanes(result, reduction.isSum);
  return results;
}

SmallVector<Value> KernelBuilder::getTensorsShaped(RankedTensorType type) const {
  return llvm::filter_to_vector(getOperands(), [&](Value operand) {
    auto tensor = dyn_cast<RankedTensorType>(operand.getType());
    return tensor && tensor.getShape() == type.getShape() &&
           llvm::any_of(operand.getUsers(), llvm::IsaPred<linalg::GenericOp, kernel::YieldOp>);
  });
}

void KernelBuilder::prefetch(Pointer pointer, unsigned level) {
  LLVM::Prefetch::create(*this, pointer.address.value(), /*rw=*/0, /*hint=*/4 - level, /*cache=*/1);
}

void KernelBuilder::prefetchRow(Pointer row, int64_t count, unsigned level) {
  int64_t line = plan::AllocOp::alignment / row.getElementBytes();
  for (int64_t column = 0; column < count; column += line)
    prefetch(row + column, level);
}

} // namespace kiln::cpu
