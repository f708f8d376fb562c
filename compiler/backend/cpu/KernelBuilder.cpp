// A kernel's arguments and loops.
#include "compiler/backend/cpu/KernelBuilder.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace kiln::cpu {

/// The parameters of a KernelFunction.
enum KernelParameter { Arguments, NextTask, Threads, Scratch };

KernelBuilder::KernelBuilder(plan::KernelOp source, ModuleOp code)
    : ImplicitLocOpBuilder(UnknownLoc::get(code.getContext()), code.getContext()),
      target(kernel::TargetAttr::lookup(source)), body(*source.getBody()) {
  Type pointer = LLVM::LLVMPointerType::get(getContext());
  setInsertionPointToEnd(code.getBody());
  function = func::FuncOp::create(*this, source.getSymName(),
                                  getFunctionType({pointer, pointer, getIndexType(), pointer}, {}));
  setInsertionPointToStart(function.addEntryBlock());
  setInsertionPoint(func::ReturnOp::create(*this));
  threads = {*this, function.getArgument(Threads)};

  Pointer words{{*this, function.getArgument(Arguments)}, getI64Type()};
  int64_t next = 0;
  SmallVector<Value> operands(body.getArguments());
  llvm::append_range(operands, body.getTerminator()->getOperands());
  for (Value operand : operands) {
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

Expr KernelBuilder::getSize(Type tensor, int64_t dimension) const {
  int64_t size = cast<RankedTensorType>(tensor).getDimSize(dimension);
  return ShapedType::isDynamic(size) ? rowCounts.at(graph::getRows(tensor)) : size;
}

Pointer KernelBuilder::allocate(Type element, int64_t count) {
  Pointer scratch{{*this, function.getArgument(Scratch)}, getI8Type()};
  Pointer start{(scratch + scratchBytes).address, element};
  scratchBytes += llvm::alignTo(count * start.getElementBytes(), plan::AllocOp::alignment);
  return start;
}

void KernelBuilder::forEachTask(Expr count, LoopBody task) {
  auto claims = scf::WhileOp::create(*this, getIndexType(), ValueRange());
  InsertionGuard guard(*this);
  createBlock(&claims.getBefore());
  // The runtime's barrier after each launch orders the tasks' memory, so the counter need not.
  Value claimed = LLVM::AtomicRMWOp::create(
      *this, LLVM::AtomicBinOp::add, function.getArgument(NextTask),
      Expr(1).materialize(*this, getI64Type()), LLVM::AtomicOrdering::monotonic);
  Expr number = Expr(*this, claimed).convert(getIndexType());
  scf::ConditionOp::create(*this, (number < count).value(), number.value());

  Block *block = createBlock(&claims.getAfter(), {}, getIndexType(), getLoc());
  task({*this, block->getArgument(0)});
  scf::YieldOp::create(*this);
}

void KernelBuilder::loop(Expr begin, Expr end, Expr step, LoopBody iteration) {
  std::array bounds{toIndex(begin), toIndex(end), toIndex(step)};
  auto op = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2]);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  iteration({*this, op.getInductionVar()});
}

Expr KernelBuilder::fold(Expr begin, Expr end, Expr step, Expr start,
                         function_ref<Expr(Expr, Expr)> iteration) {
  std::array bounds{toIndex(begin), toIndex(end), toIndex(step)};
  auto op = scf::ForOp::create(*this, bounds[0], bounds[1], bounds[2], start.value());
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  Expr next = iteration({*this, op.getInductionVar()}, {*this, op.getRegionIterArg(0)});
  scf::YieldOp::create(*this, next.value());
  return {*this, op.getResult(0)};
}

void KernelBuilder::when(Expr condition, function_ref<void()> then) {
  choose(
      condition,
      [&] {
        then();
        return SmallVector<Expr>();
      },
      [] { return SmallVector<Expr>(); });
}

SmallVector<Expr> KernelBuilder::choose(Expr condition, Alternative then, Alternative otherwise) {
  if (condition.known())
    return *condition.known() ? then() : otherwise();
  // The result types are known only once a branch is built.
  std::array<Region, 2> branches;
  SmallVector<Type> types;
  for (auto [branch, build] : llvm::zip_equal(branches, std::array{then, otherwise})) {
    InsertionGuard guard(*this);
    createBlock(&branch);
    auto yield =
        scf::YieldOp::create(*this, llvm::map_to_vector(build(), std::mem_fn(&Expr::value)));
    types = llvm::to_vector(yield.getOperandTypes());
  }
  auto op = scf::IfOp::create(*this, types, condition.value(), /*addThenBlock=*/false,
                              /*addElseBlock=*/false);
  op.getThenRegion().takeBody(branches[0]);
  op.getElseRegion().takeBody(branches[1]);
  return llvm::map_to_vector(op.getResults(), [&](Value result) { return Expr(*this, result); });
}

Lanes KernelBuilder::getLanes(Expr first, int64_t width) {
  // 32-bit lanes, so that a vector of columns is as wide as a vector of floats.
  Expr steps(*this, arith::ConstantOp::create(
                        *this, getI32VectorAttr(llvm::to_vector(llvm::seq<int32_t>(width)))));
  return {first, width, steps + first.convert(getI32Type()), std::nullopt};
}

Expr KernelBuilder::splat(double value, int64_t width) {
  return {*this, Expr(value).materialize(*this, VectorType::get(width, getF32Type()))};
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

Expr KernelBuilder::reduce(Expr end, vector::CombiningKind kind, double neutral,
                           function_ref<Expr(const Lanes &, Expr)> step) {
  int64_t width = getVectorWidth();
  Expr rest = end - end % width;
  Expr partial = fold(0, rest, width, splat(neutral, width),
                      [&](Expr first, Expr sofar) { return step(getLanes(first, width), sofar); });
  auto withRest = [&] {
    Lanes lanes = getLastLanes(*this, rest, end);
    return SmallVector{select(*lanes.mask, step(lanes, partial), partial)};
  };
  partial = choose(rest < end, withRest, [&] { return SmallVector{partial}; })[0];

  // A tree of halves, spelt out so that its order is the same in every kernel.
  for (int64_t half = width / 2; half > 0; half /= 2) {
    auto getHalf = [&](int64_t first) {
      return Expr(*this,
                  vector::ShuffleOp::create(*this, partial.value(), partial.value(),
                                            llvm::to_vector(llvm::seq(first, first + half))));
    };
    std::array halves{getHalf(0), getHalf(half)};
    partial =
        kind == vector::CombiningKind::ADD ? halves[0] + halves[1] : max(halves[0], halves[1]);
  }
  return {*this, vector::ExtractOp::create(*this, partial.value(), 0)};
}

} // namespace kiln::cpu
