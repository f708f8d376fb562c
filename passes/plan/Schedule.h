// Decides when an entry point's steps run: which launches can be skipped, and where collectives are
// waited for.
#pragma once

#include "dialects/plan/Plan.h"

namespace kiln {

/// Maps each dispatch that has no effect while some window is empty to that window.
llvm::DenseMap<mlir::Operation *, graph::RowsAttr> findSkippableDispatches(graph::EntryOp entry);

/// Inserts each collective's wait as late as possible, so that communication overlaps with
/// launches.
void insertWaits(plan::EntryOp entry);

} // namespace kiln
