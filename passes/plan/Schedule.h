// Ends the collectives of an entry point.
#pragma once

#include "dialects/plan/Plan.h"

namespace kiln {

/// For each dispatch that has no effect while some window is empty, that window.
llvm::DenseMap<mlir::Operation *, graph::RowsAttr> findIdleWindows(graph::EntryOp entry);

/// Gives each collective its wait, as late as can be, so that launches run while it travels.
void insertWaits(plan::EntryOp entry);

} // namespace kiln
