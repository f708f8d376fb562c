// What an op carries beside its operands: its module paths, its decisions and its label. They stay
// with the op through every stage, whichever dialect it is lowered to.
#pragma once

#include "dialects/graph/Graph.h"

namespace kiln::graph {

/// The module paths in a location. A fused op has one for each of its parts.
llvm::SmallVector<llvm::StringRef> getModulePaths(mlir::Location location);

/// The op's decisions, or the defaults if it has none.
DecisionsAttr getDecisions(mlir::Operation *op);
void setDecisions(mlir::Operation *op, DecisionsAttr decisions);
void setShard(mlir::Operation *op, Shard shard);

/// Which of a shardable op's factors the tensor ranks share, once propagation has chosen one.
std::optional<size_t> getChosenFactor(mlir::Operation *op);
void setChosenFactor(mlir::Operation *op, std::optional<size_t> index);

/// The mesh of the module that is or holds `op`: one rank, unless it has been set.
MeshAttr getMesh(mlir::Operation *op);
void setMesh(mlir::ModuleOp module, MeshAttr mesh);

/// A label says that the op's first result is a module's output, as "<path>:<op kind>". Programs
/// compiled with different decisions are compared at equal labels. Null if there is none.
mlir::StringAttr getLabel(mlir::Operation *op);
void setLabel(mlir::Operation *op, mlir::StringAttr label);

/// The role of an entry point that has been lowered from a `graph.entry`.
EntryRole getEntryRole(mlir::Operation *entry);
void setEntryRole(mlir::Operation *entry, EntryRole role);

/// Whether differentiation made the op.
bool isBackward(mlir::Operation *op);
void markBackward(mlir::Operation *op);

/// The same of the op that has this location, or of a dispatch's root. It survives lowering.
bool isBackward(mlir::Location location);

} // namespace kiln::graph
