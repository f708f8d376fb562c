// The emitters of stages, one for each kind of root op.
#pragma once

#include "compiler/backend/cuda/Backend.h"
#include "compiler/backend/cuda/KernelBuilder.h"

namespace kiln::cuda {

/// Collects the stages of one plan kernel.
class StageList {
public:
  StageList(plan::KernelOp source, mlir::Block &device, Architecture architecture)
      : architecture(architecture), source(source), device(device) {}

  /// Adds a function whose name ends in `suffix`. `build` writes its body and returns its grid.
  void add(llvm::StringRef suffix, int64_t threads,
           llvm::function_ref<Grid(KernelBuilder &)> build);
  void addCall(const pef::MatmulT &matmul, llvm::ArrayRef<unsigned> operands);

  const Architecture architecture;
  std::vector<Stage> stages;

private:
  plan::KernelOp source;
  mlir::Block &device;
};

void emit(StageList &stages, mlir::linalg::GenericOp root);
void emit(StageList &stages, kernel::DispatchOp root);
void emit(StageList &stages, kernel::MatmulOp root);
void emit(StageList &stages, graph::ScoresOp root);
void emit(StageList &stages, graph::PvOp root);
void emit(StageList &stages, graph::AttentionOp root);
void emit(StageList &stages, graph::AttentionGradOp root);
void emit(StageList &stages, graph::ScatterAddOp root);

/// For a body of `linalg.generic` ops that share their rows, these emit the code, count its blocks,
/// and give their size. That is `blockThreads` for a body without a row space.
void emitRows(KernelBuilder &builder);
Blocks getRowBlocks(mlir::Block &body);
int64_t getRowBlockThreads(mlir::Block &body);

/// Adds the stages of such a body that also has column reductions.
void emitColumns(StageList &stages, mlir::Block &body);

} // namespace kiln::cuda
