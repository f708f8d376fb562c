// Accessors for what an op carries besides its operands, such as its module paths, its decisions
// and its label. These stay with the op through every stage, whichever dialect it is lowered to.
#pragma once

#include "dialects/graph/Graph.h"

namespace kiln::graph {

/// The module paths in a location. A fused op has one for each of its parts.
llvm::SmallVector<llvm::StringRef> getModulePaths(mlir::Location location);

/// The op's decisions, or the defaults if it has none.
DecisionsAttr getDecisions(mlir::Operation *op);
void setDecisions(mlir::Operation *op, DecisionsAttr decisions);
void setShard(mlir::Operation *op, Shard shard);
/// Sets the op's final precision, which is null for fp32.
void setPrecision(mlir::Operation *op, mlir::Type precision);
void clearSmoothing(mlir::Operation *op);
/// The decisions for a new, trained op that belongs to `op`'s module, and has this `shard`.
DecisionsAttr deriveDecisions(mlir::Operation *op, Shard shard);

/// The index of the factor along which the op is sharded, once propagation has chosen one.
std::optional<size_t> getChosenFactor(mlir::Operation *op);
void setChosenFactor(mlir::Operation *op, std::optional<size_t> index);

/// The mesh of the module that is or contains `op`. The default is a single rank.
MeshAttr getMesh(mlir::Operation *op);
void setMesh(mlir::ModuleOp module, MeshAttr mesh);

/// A label says that the op's first result is a module's output, as "<path>:<op kind>". `kiln
/// verify` compares two programs at the values with equal labels. Null if there is none.
mlir::StringAttr getLabel(mlir::Operation *op);
void setLabel(mlir::Operation *op, mlir::StringAttr label);

/// The role of an entry point that has been lowered from a `graph.entry`.
EntryRole getEntryRole(mlir::Operation *entry);
void setEntryRole(mlir::Operation *entry, EntryRole role);

/// Whether the op belongs to the backward pass.
bool isBackward(mlir::Operation *op);
void markBackward(mlir::Operation *op);

/// The same for the op with this location, or for a dispatch's root. Unlike the op's attribute, the
/// location survives lowering.
bool isBackward(mlir::Location location);

} // namespace kiln::graph
