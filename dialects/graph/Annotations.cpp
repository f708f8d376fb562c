// Keeps annotations in locations and discardable attributes.
#include "dialects/graph/Annotations.h"

using namespace mlir;

namespace kiln::graph {

static constexpr StringLiteral decisionsName = "graph.decisions";
static constexpr StringLiteral backwardName = "graph.backward";
static constexpr StringLiteral labelName = "graph.label";
static constexpr StringLiteral factorName = "graph.factor";
static constexpr StringLiteral meshName = "graph.mesh";
static constexpr StringLiteral entryRoleName = "graph.role";

SmallVector<StringRef> getModulePaths(Location location) {
  SetVector<StringRef> paths;
  location->walk([&](Location part) {
    if (auto name = dyn_cast<NameLoc>(part))
      paths.insert(name.getName());
    return WalkResult::advance();
  });
  return SmallVector<StringRef>(paths.getArrayRef());
}

DecisionsAttr getDecisions(Operation *op) {
  if (auto decisions = op->getAttrOfType<DecisionsAttr>(decisionsName))
    return decisions;
  return DecisionsAttr::get(op->getContext(), /*precision=*/{}, /*precision_is_default=*/false,
                            /*fuse_attention=*/true,
                            /*fuse_qkv=*/true, /*fuse_epilogue=*/true, /*packed=*/true,
                            /*tile_rows=*/0, /*tile_columns=*/0, /*tile_depth=*/0,
                            /*recompute=*/0, /*freeze=*/false, Shard::Replicate, /*smoothing=*/{},
                            /*residual=*/{}, /*approximate_gelu=*/false);
}

void setDecisions(Operation *op, DecisionsAttr decisions) {
  op->removeAttr(decisionsName);
  if (decisions != getDecisions(op))
    op->setAttr(decisionsName, decisions);
}

/// A copy of `old` with new values for the parameters that passes may change.
static DecisionsAttr amend(DecisionsAttr old, Type precision, bool precisionIsDefault, Shard shard,
                           DenseI64ArrayAttr smoothing) {
  return DecisionsAttr::get(old.getContext(), precision, precisionIsDefault, old.getFuseAttention(),
                            old.getFuseQkv(), old.getFuseEpilogue(), old.getPacked(),
                            old.getTileRows(), old.getTileColumns(), old.getTileDepth(),
                            old.getRecompute(), old.getFreeze(), shard, smoothing,
                            old.getResidual(), old.getApproximateGelu());
}

void setShard(Operation *op, Shard shard) {
  DecisionsAttr old = getDecisions(op);
  setDecisions(
      op, amend(old, old.getPrecision(), old.getPrecisionIsDefault(), shard, old.getSmoothing()));
}

void setPrecision(Operation *op, Type precision) {
  DecisionsAttr old = getDecisions(op);
  setDecisions(
      op, amend(old, precision, /*precisionIsDefault=*/false, old.getShard(), old.getSmoothing()));
}

void clearSmoothing(Operation *op) {
  DecisionsAttr old = getDecisions(op);
  setDecisions(op, amend(old, old.getPrecision(), old.getPrecisionIsDefault(), old.getShard(),
                         /*smoothing=*/nullptr));
}

DecisionsAttr deriveDecisions(Operation *op, Shard shard) {
  DecisionsAttr own = getDecisions(op);
  // Quantizing a thin matmul's operands would take longer than multiplying them.
  Type precision = isa_and_present<IntegerType>(own.getPrecision()) ? Type() : own.getPrecision();
  return DecisionsAttr::get(op->getContext(), precision, own.getPrecisionIsDefault(),
                            /*fuse_attention=*/true, /*fuse_qkv=*/false, own.getFuseEpilogue(),
                            own.getPacked(), /*tile_rows=*/0, /*tile_columns=*/0, /*tile_depth=*/0,
                            own.getRecompute(), /*freeze=*/false, shard, /*smoothing=*/{},
                            /*residual=*/{}, /*approximate_gelu=*/false);
}

std::optional<size_t> getChosenFactor(Operation *op) {
  auto index = op->getAttrOfType<IntegerAttr>(factorName);
  return index ? std::optional<size_t>(index.getInt()) : std::nullopt;
}

void setChosenFactor(Operation *op, std::optional<size_t> index) {
  if (index)
    op->setAttr(factorName, Builder(op).getI64IntegerAttr(*index));
  else
    op->removeAttr(factorName);
}

MeshAttr getMesh(Operation *op) {
  for (Operation *holder = op; holder; holder = holder->getParentOp())
    if (auto mesh = holder->getAttrOfType<MeshAttr>(meshName))
      return mesh;
  return MeshAttr::get(op->getContext(), 1, 1, /*shard_optimizer=*/false);
}

void setMesh(ModuleOp module, MeshAttr mesh) {
  if (mesh != getMesh(module))
    module->setAttr(meshName, mesh);
}

StringAttr getLabel(Operation *op) { return op->getAttrOfType<StringAttr>(labelName); }

void setLabel(Operation *op, StringAttr label) {
  if (label)
    op->setAttr(labelName, label);
  else
    op->removeAttr(labelName);
}

EntryRole getEntryRole(Operation *entry) {
  auto role = entry->getAttrOfType<StringAttr>(entryRoleName);
  return symbolizeEntryRole(role ? role.getValue() : "").value_or(EntryRole::None);
}

void setEntryRole(Operation *entry, EntryRole role) {
  if (role == EntryRole::None)
    entry->removeAttr(entryRoleName);
  else
    entry->setAttr(entryRoleName, StringAttr::get(entry->getContext(), stringifyEntryRole(role)));
}

bool isBackward(Operation *op) { return op->hasAttr(backwardName); }

void markBackward(Operation *op) {
  Builder builder(op);
  op->setAttr(backwardName, builder.getUnitAttr());
  op->setLoc(builder.getFusedLoc(op->getLoc(), builder.getStringAttr(backwardName)));
}

bool isBackward(Location location) {
  auto fused = dyn_cast<FusedLoc>(location);
  return fused && (fused.getMetadata() == StringAttr::get(location.getContext(), backwardName) ||
                   isBackward(fused.getLocations().front()));
}

} // namespace kiln::graph
