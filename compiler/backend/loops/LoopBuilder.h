// The builder that the kernels of all back ends share: operands, loops, loads and stores.
#pragma once

#include "dialects/graph/Expr.h"
#include "dialects/plan/Plan.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace kiln::loops {

using graph::Expr;

/// An address, and the type of the elements there.
struct Pointer {
  Expr address;
  mlir::Type element;

  Pointer operator+(Expr elements) const;
  int64_t getElementBytes() const { return element.getIntOrFloatBitWidth() / 8; }
};

/// The consecutive columns that one vector holds.
struct Lanes {
  Expr first;
  int64_t width;
  /// first, first + 1, ... as a vector.
  Expr columns;
  /// The valid lanes, if the vector may extend past the end of a row.
  std::optional<Expr> mask;
  /// Set if `first` is known to be a multiple of `width`. Only a matmul's kernel needs to say so.
  bool isAligned = false;
};

/// All floats are fp32 in registers. Loads widen them, and stores expect values that are already
/// rounded to the stored type.
class LoopBuilder : public mlir::ImplicitLocOpBuilder {
public:
  LoopBuilder(const LoopBuilder &) = delete;
  LoopBuilder &operator=(const LoopBuilder &) = delete;

  mlir::Block &getBody() const { return *body; }
  /// The memory of a tensor that is an argument of the body or is yielded by it.
  Pointer getData(mlir::Value tensor) const { return buffers.at(tensor); }
  /// The value of a scalar argument of the body.
  Expr getScalar(mlir::Value argument) const { return scalars.at(argument); }
  Expr getSize(mlir::Type tensor, int64_t dimension) const;
  /// Delinearizes `row` into indices for the first `rank` dimensions of a tensor.
  llvm::SmallVector<Expr> getIndices(mlir::Type tensor, int64_t rank, Expr row) const;

  using LoopBody = llvm::function_ref<void(Expr)>;
  void loop(Expr begin, Expr end, Expr step, LoopBody iteration);
  /// A loop that carries one value.
  Expr fold(Expr begin, Expr end, Expr step, Expr start,
            llvm::function_ref<Expr(Expr index, Expr carried)> iteration);
  /// A loop that carries several.
  llvm::SmallVector<Expr>
  foldAll(Expr begin, Expr end, Expr step, llvm::ArrayRef<Expr> start,
          llvm::function_ref<llvm::SmallVector<Expr>(Expr, llvm::ArrayRef<Expr>)> iteration);
  void when(Expr condition, llvm::function_ref<void()> then);
  using Alternative = llvm::function_ref<llvm::SmallVector<Expr>()>;
  llvm::SmallVector<Expr> choose(Expr condition, Alternative then, Alternative otherwise);

  Lanes getLanes(Expr first, int64_t width);
  Expr splat(double value, int64_t width);
  /// Returns `count` lanes of a vector, from `first` on.
  Expr slice(Expr lanes, int64_t first, int64_t count);
  /// Returns the sum or the maximum of a vector's lanes.
  Expr combineLanes(Expr lanes, bool isSum);

  /// A constant array, which becomes part of the code.
  Pointer createTable(mlir::ElementsAttr values);

  Expr load(Pointer pointer);
  /// The lanes of the row that starts at `row`, with zeros in masked lanes.
  Expr load(Pointer row, const Lanes &lanes);
  /// The elements at a vector of offsets.
  Expr gather(Pointer base, Expr offsets, const Lanes &lanes);
  void store(Pointer pointer, Expr value);
  void store(Pointer row, const Lanes &lanes, Expr value);
  /// Rounds fp32 values to the nearest that `element` can hold, ties to even.
  Expr round(Expr value, mlir::Type element);

  mlir::Value toIndex(Expr value) { return value.materialize(*this, getIndexType()); }

protected:
  LoopBuilder(mlir::Block &body, mlir::MLIRContext *context)
      : ImplicitLocOpBuilder(mlir::UnknownLoc::get(context), context), body(&body) {}
  ~LoopBuilder() = default;

  /// The body's arguments and then its results, in the order in which a launch passes them.
  llvm::SmallVector<mlir::Value> getOperands() const;

  mlir::Block *body;
  /// Whether the target has an instruction that rounds vectors to bf16. Widening is always a shift,
  /// which even on a GPU is faster than the conversion.
  bool roundsBf16 = false;
  /// The module that holds the constants, and their address space.
  mlir::Operation *symbolOwner = nullptr;
  unsigned tableSpace = 0;
  llvm::DenseMap<mlir::Value, Pointer> buffers;
  llvm::DenseMap<mlir::Value, Expr> scalars;
  llvm::DenseMap<graph::RowsAttr, Expr> rowCounts;

private:
  mlir::Type getStoredType(mlir::Type element);
  Expr fromStored(mlir::Value stored, mlir::Type element);
  mlir::Value toStored(Expr value, mlir::Type element, std::optional<int64_t> width);

  llvm::DenseMap<mlir::Attribute, mlir::LLVM::GlobalOp> tables;
};

/// Whether a reduction is a sum. The only other kind is a maximum.
bool isSum(mlir::linalg::GenericOp reduction);

/// Returns the initial value of a reduction.
double getNeutral(mlir::linalg::GenericOp reduction);

} // namespace kiln::loops
