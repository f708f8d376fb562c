// The kernels of a module, each distinct from the others.
#pragma once

#include "dialects/plan/Plan.h"

namespace kiln {

class KernelTable {
public:
  explicit KernelTable(mlir::SymbolTable &symbols);

  /// The kernel that does the dispatch's work. A new one goes before `position`. The dispatch loses
  /// its body.
  plan::KernelOp intern(kernel::DispatchOp dispatch, mlir::Operation *position);

private:
  mlir::SymbolTable &symbols;
  mlir::AttrTypeReplacer windows;
  /// By signature.
  llvm::DenseMap<mlir::Type, llvm::SmallVector<plan::KernelOp>> kernels;
};

} // namespace kiln
