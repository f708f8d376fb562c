// Kiln's passes, in the order in which the pipeline runs them.
include "mlir/Pass/PassBase.td"

def FuseAttention : Pass<"fuse-attention", "::mlir::ModuleOp"> {
  let summary = "Rewrites scores, softmax and mix as one attention op";
}

def Unpad : Pass<"unpad", "::mlir::ModuleOp"> {
  let summary = "Moves a program from padded positions to real tokens, and drops its masks";
}

def PruneRows : Pass<"prune-rows", "::mlir::ModuleOp"> {
  let summary = "Computes only the rows that a loss or a selection reads";
}

def WindowLoss : Pass<"window-loss", "::mlir::ModuleOp"> {
  let summary = "Takes a vocabulary's logits and their loss a window of rows at a time";
}

def PropagateSharding : Pass<"propagate-sharding", "::mlir::ModuleOp"> {
  let summary = "Spreads the `shard` decisions, choosing the factor that each op is shared along";
  let options = [Option<"usualPlan", "usual-plan", "bool", "false",
                        "Start from the usual plan wherever no decision says otherwise">];
}

def Partition : Pass<"partition", "::mlir::ModuleOp"> {
  let summary = "Rewrites the model as one tensor rank's share of it, with collectives between";
}

def FuseQkv : Pass<"fuse-qkv", "::mlir::ModuleOp"> {
  let summary = "Computes an attention's three projections with one linear op on stacked parameters";
}

def Differentiate : Pass<"differentiate", "::mlir::ModuleOp"> {
  let summary = "Makes `accumulate` add the gradient of its losses to a state for each parameter";
}

def SimplifyCollectives : Pass<"simplify-collectives", "::mlir::ModuleOp"> {
  let summary = "Drops fan_out, starts sums early, and makes a reduce_scatter of a share of one";
}

def ReduceGradients : Pass<"reduce-gradients", "::mlir::ModuleOp"> {
  let summary = "Sums the gradients over the data ranks, a bucket at a time";
  let options = [Option<"bucketBytes", "bucket-bytes", "int64_t", "16 << 20",
                        "Enough that a network's latency is lost in the transfer">];
}

def AddOptimizer : Pass<"add-optimizer", "::mlir::ModuleOp"> {
  let summary = "Adds `update`, which clips the gradients and takes a step of AdamW";
}

def Recompute : Pass<"recompute", "::mlir::ModuleOp"> {
  let summary = "Computes chosen activations again in the backward instead of keeping them";
}

def ApplyPrecision : Pass<"apply-precision", "::mlir::ModuleOp"> {
  let summary = "Rounds the operands of each op to the precision decided for it";
}

def AddSelfCheck : Pass<"add-self-check", "::mlir::ModuleOp"> {
  let summary = "Adds `self_check`, which compares fused attention with its plain form";
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def LowerToLinalg : Pass<"lower-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Rewrites layers as matmuls and `linalg.generic` ops";
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def QuantizeMatmuls : Pass<"quantize-matmuls", "::mlir::ModuleOp"> {
  let summary = "Rewrites each matmul that is decided to be int8 as a product of bytes, and scales";
}

def AssignLayouts : Pass<"assign-layouts", "::mlir::ModuleOp"> {
  let summary = "Blocks each matmul for the target's caches and packs its right operand";
  let options = [Option<"transient", "transient", "bool", "false",
                        "Panels are made on every call, so they take the tile's own type">];
}

def FoldEpilogues : Pass<"fold-epilogues", "::mlir::ModuleOp"> {
  let summary = "Marks the steps that a GPU's matmul or attention does as it stores its result";
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def HoistWeights : Pass<"hoist-weights", "::mlir::ModuleOp"> {
  let summary = "Moves all work on parameters alone into the entry point `bind`";
  let options = [Option<"keepMasters", "keep-masters", "bool", "false",
                        "Parameters change, so `bind` only copies them">];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def FormDispatches : Pass<"form-dispatches", "::mlir::ModuleOp"> {
  let summary = "Groups ops into launches: epilogues join their matmul, row ops join each other";
  let options = [Option<"fuseRows", "fuse-rows", "bool", "true",
                        "Let `linalg.generic` ops share a launch with each other">,
                 Option<"foldedOnly", "folded-only", "bool", "false",
                        "Let only what `fold-epilogues` marked join a matmul or an attention">];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def BatchDispatches : Pass<"batch-dispatches", "::mlir::ModuleOp"> {
  let summary = "Makes one dispatch of the optimizer's dispatches that do not depend on each other";
}

def ConvertToPlan : Pass<"convert-to-plan", "::mlir::ModuleOp"> {
  let summary = "Gives each tensor a buffer, and makes one kernel of equal dispatches";
  let dependentDialects = ["::kiln::plan::PlanDialect"];
}

def PlanMemory : Pass<"plan-memory", "::mlir::ModuleOp"> {
  let summary = "Gives each buffer an offset, sharing memory between those never live together";
  let options = [Option<"alignment", "alignment", "int64_t", "64",
                        "What each offset is a multiple of: a cache line or more">];
}
