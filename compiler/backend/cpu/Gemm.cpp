// The loops over register tiles.
#include "compiler/backend/cpu/Gemm.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cpu {

static int64_t getColumnsPerHint(const Hints::Block &block) {
  return 2 * plan::AllocOp::alignment / block.first.getElementBytes();
}

Hints Hints::list(KernelBuilder &b, kernel::MicrokernelAttr microkernel, ArrayRef<Block> blocks) {
  int64_t capacity = 0;
  for (const Block &block : blocks)
    capacity +=
        microkernel.getRows() * llvm::divideCeil(block.maxColumns, getColumnsPerHint(block));
  Pointer begin = b.allocate(b.getI64Type(), capacity), end = begin;

  for (const Block &block : blocks) {
    Expr pieces = ceilDiv(block.columns, getColumnsPerHint(block));
    b.loop(0, block.rows, 1, [&](Expr row) {
      b.loop(0, pieces, 1, [&](Expr piece) {
        Pointer hinted = block.first + (row * block.stride + piece * getColumnsPerHint(block));
        LLVM::StoreOp::create(b, hinted.address.value(),
                              (end + (row * pieces + piece)).address.value());
      });
    });
    end = end + block.rows * pieces;
  }
  return {begin, end};
}

void declareMicrokernels(ModuleOp code, kernel::TargetAttr target) {
  auto b = ImplicitLocOpBuilder::atBlockBegin(code.getLoc(), code.getBody());
  Type index = b.getIndexType();
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());
  FunctionType type = b.getFunctionType({index, index, index, pointer, index, pointer, pointer,
                                         index, index, pointer, index, pointer, pointer},
                                        {});
  for (kernel::MicrokernelAttr microkernel : target.getMicrokernels())
    func::FuncOp::create(b, microkernel.getSymbol(), type).setPrivate();
}

void forEachMicrokernelCall(KernelBuilder &b, kernel::MicrokernelAttr microkernel, Expr rows,
                            function_ref<void(const MicrokernelCall &)> body) {
  // The rows are shared evenly, because a tile of one or two rows waits on its own sums.
  Expr count = ceilDiv(rows, microkernel.getRows());
  Expr divisor = max(count, 1);
  Expr minRows = rows / divisor;
  Expr largerCalls = rows % divisor;
  b.loop(0, count, 1, [&](Expr number) {
    Expr first = number * minRows + min(number, largerCalls);
    body({{first, minRows + select(number < largerCalls, 1, 0)}, number, divisor});
  });
}

void callMicrokernel(KernelBuilder &b, const Gemm &gemm, const MicrokernelCall &call,
                     std::optional<Pointer> upcoming, ArrayRef<Hints::Block> hinted) {
  Expr k = roundUp(gemm.k, gemm.microkernel.getKUnit());

  // Each call fetches its share of the upcoming panel, at most a cache line at a time.
  constexpr int64_t bytesPerPrefetch = 256;
  int64_t elementsPerPrefetch = bytesPerPrefetch / gemm.rhs.data.getElementBytes();
  Pointer prefetch{upcoming.value_or(gemm.rhs.data).address, b.getI8Type()};
  Expr prefetchStep = 0;
  if (upcoming) {
    prefetchStep = min(ceilDiv(elementsPerPrefetch * upcoming->getElementBytes(), call.count),
                       plan::AllocOp::alignment);
    Expr bytesPerCall = k * gemm.rhs.width / elementsPerPrefetch * prefetchStep;
    prefetch = prefetch + call.number * bytesPerCall;
  }

  Hints hints = Hints::list(b, gemm.microkernel, hinted);
  func::CallOp::create(b, gemm.microkernel.getSymbol(), TypeRange(),
                       ValueRange{b.toIndex(call.rows.count), b.toIndex(gemm.columns), b.toIndex(k),
                                  gemm.lhs.row(call.rows.first).address.value(),
                                  b.toIndex(gemm.lhs.stride), gemm.rhs.data.address.value(),
                                  gemm.accumulators.data.address.value(),
                                  b.toIndex(gemm.accumulators.stride), b.toIndex(gemm.accumulate),
                                  prefetch.address.value(), b.toIndex(prefetchStep),
                                  hints.begin.address.value(), hints.end.address.value()});
}

void multiply(KernelBuilder &b, const Gemm &gemm) {
  b.loop(0, gemm.columns, gemm.rhs.width, [&](Expr column) {
    Gemm panel = gemm;
    panel.rhs = gemm.rhs.from(0, column);
    panel.columns = gemm.columns - column;
    forEachMicrokernelCall(b, gemm.microkernel, gemm.rows, [&](const MicrokernelCall &call) {
      panel.accumulators = gemm.accumulators.from(call.rows.first, column);
      callMicrokernel(b, panel, call);
    });
  });
}

} // namespace kiln::cpu
