// Deduplicates the kernels of a module.
#pragma once

#include "dialects/plan/Plan.h"

namespace kiln {

class KernelTable {
public:
  explicit KernelTable(mlir::SymbolTable &symbols);

  /// Returns the kernel that does the dispatch's work, and inserts it before `position` if it is
  /// new. This consumes the dispatch's body.
  plan::KernelOp intern(kernel::DispatchOp dispatch, mlir::Operation *position);

private:
  mlir::SymbolTable &symbols;
  mlir::AttrTypeReplacer windows;
  /// The kernels so far, by signature.
  llvm::DenseMap<mlir::Type, llvm::SmallVector<plan::KernelOp>> kernels;
};

} // namespace kiln
