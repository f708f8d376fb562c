// Finds the launches that can be left out when a window has no rows.
#pragma once

#include "dialects/kernel/Kernel.h"

namespace kiln {

/// For each dispatch that has no effect while some window is empty, that window.
llvm::DenseMap<mlir::Operation *, graph::RowsAttr> findIdleWindows(graph::EntryOp entry);

} // namespace kiln
