// Lists memory for a register tile to prefetch between its multiplications.
#pragma once

#include "compiler/backend/cpu/Staging.h"

namespace kiln::cpu {

/// A burst of prefetches stalls the core, or is partly dropped. A tile takes one hint at a time,
/// and memory then has the whole call in which to answer.
struct Hints {
  /// The first `columns` of `rows` rows. At most `maxColumns` of a tile's rows may be asked for.
  struct Block {
    Pointer first;
    Expr stride;
    Expr rows;
    Expr columns;
    int64_t maxColumns;
  };

  /// Writes the list into scratch memory.
  static Hints list(KernelBuilder &builder, kernel::TileAttr tile, llvm::ArrayRef<Block> blocks);

  Pointer begin;
  Pointer end;
};

} // namespace kiln::cpu
