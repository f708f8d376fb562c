// Builds the loops around microkernel calls, and the prefetches that each call carries out.
#include "compiler/backend/cpu/Gemm.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace kiln::cpu {

/// The microkernel prefetches two cache lines at each address in its list.
static int64_t getColumnsPerAddress(const PrefetchHint &hint) {
  return 2 * plan::AllocOp::alignment / hint.first.getElementBytes();
}

HintList HintList::of(KernelBuilder &b, ArrayRef<PrefetchHint> hints) {
  int64_t capacity = 0;
  for (const PrefetchHint &hint : hints)
    capacity += hint.maxRows * llvm::divideCeil(hint.maxColumns, getColumnsPerAddress(hint));
  HintList list{b.allocate(b.getI64Type(), capacity), 0};

  for (const PrefetchHint &hint : hints) {
    Expr perRow = ceilDiv(hint.columns, getColumnsPerAddress(hint));
    b.loop(0, hint.rows, 1, [&](Expr row) {
      b.loop(0, perRow, 1, [&](Expr index) {
        Pointer line = hint.first + (row * hint.stride + index * getColumnsPerAddress(hint));
        LLVM::StoreOp::create(b, line.address.value(),
                              (list.first + (list.count + row * perRow + index)).address.value());
      });
    });
    list.count = list.count + hint.rows * perRow;
  }
  return list;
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
  // Distribute the rows evenly over the calls. A last call with only one or two rows would have too
  // few accumulators to hide the latency of its FMAs.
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
                     const HintList &hints, std::optional<Pointer> upcoming) {
  Expr k = roundUp(gemm.k, gemm.microkernel.getKUnit());

  // Each call prefetches an equal part of the upcoming panel, in steps of at most a cache line.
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

  func::CallOp::create(
      b, gemm.microkernel.getSymbol(), TypeRange(),
      ValueRange{b.toIndex(call.rows.count), b.toIndex(gemm.columns), b.toIndex(k),
                 gemm.lhs.row(call.rows.first).address.value(), b.toIndex(gemm.lhs.stride),
                 gemm.rhs.data.address.value(), gemm.accumulators.data.address.value(),
                 b.toIndex(gemm.accumulators.stride), b.toIndex(gemm.accumulate),
                 prefetch.address.value(), b.toIndex(prefetchStep), hints.first.address.value(),
                 (hints.first + hints.count).address.value()});
}

void multiply(KernelBuilder &b, const Gemm &gemm, ArrayRef<PrefetchHint> hints) {
  HintList all = HintList::of(b, hints);
  Expr calls =
      ceilDiv(gemm.columns, gemm.rhs.width) * ceilDiv(gemm.rows, gemm.microkernel.getRows());
  Expr share = hints.empty() ? 0 : ceilDiv(all.count, max(calls, 1));
  b.loop(0, gemm.columns, gemm.rhs.width, [&](Expr column) {
    Gemm panel = gemm;
    panel.rhs = gemm.rhs.from(0, column);
    panel.columns = gemm.columns - column;
    forEachMicrokernelCall(b, gemm.microkernel, gemm.rows, [&](const MicrokernelCall &call) {
      panel.accumulators = gemm.accumulators.from(call.rows.first, column);
      Expr given = min((column / gemm.rhs.width * call.count + call.number) * share, all.count);
      callMicrokernel(b, panel, call, {all.first + given, min(share, all.count - given)});
    });
  });
}

void multiplySmall(KernelBuilder &b, const Matrix &lhs, Expr columns,
                   function_ref<Expr(Expr, Expr)> loadRhs,
                   function_ref<void(Expr, Expr, Expr)> store) {
  // The fewest rows whose accumulators hide the latency of two FMA ports.
  constexpr int64_t tileRows = 4;
  int64_t width = b.getVectorWidth();
  b.loop(0, lhs.storedRows, tileRows, [&](Expr first) {
    // The last tile repeats the last row.
    SmallVector<Expr> rows;
    for (int64_t i = 0; i < tileRows; ++i)
      rows.push_back(min(first + i, lhs.storedRows - 1));
    b.loop(0, columns, width, [&](Expr column) {
      SmallVector<Expr> zeros(tileRows, b.splat(0, width));
      SmallVector<Expr> results =
          b.foldAll(0, lhs.storedColumns, 1, zeros, [&](Expr k, ArrayRef<Expr> sums) {
            Expr right = loadRhs(k, column);
            SmallVector<Expr> next;
            for (auto [row, sum] : llvm::zip_equal(rows, sums))
              next.push_back(fma(b.load(lhs.data + row * lhs.stride + k), right, sum));
            return next;
          });
      for (auto [row, result] : llvm::zip_equal(rows, results))
        store(row, column, result);
    });
  });
}

} // namespace kiln::cpu
