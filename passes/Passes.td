// Kiln's passes, in the order in which the pipeline runs them. The examples leave out types and
// attributes that do not matter. A pass that "reports" a decision does so through DecisionReport.h.
include "mlir/Pass/PassBase.td"

def Decompose : Pass<"decompose", "::mlir::ModuleOp"> {
  let summary = "Replaces composites with primitives";
  let description = [{
    A composite that has a gradient rule of its own stays whole until `lower-to-linalg`. The pass
    also folds primitives that undo each other, such as two reshapes.

    ```mlir
    %0 = graph.normalize %x epsilon 1.0e-12
    ```

    becomes

    ```mlir
    %squares = graph.reduce sum %x along 1 { arith.mulf }
    %0 = graph.elementwise %x, %squares { math.sqrt, arith.select, arith.divf }
    ```
  }];
  let options = [
    Option<"overrides", "overrides", "bool", "false",
           "Also replace those with a gradient rule, except losses, where differentiation starts">];
}

def ResolveSharding : Pass<"resolve-sharding", "::mlir::ModuleOp"> {
  let summary = "Chooses a `shard` for each weight that no rule decides";
  let description = [{
    Propagates the stated decisions through the model, and replicates the weights that they do not
    reach. It runs on the model as written, so fusion and pruning never change how a weight is
    sharded. Reports `shard`, and fails if a size does not divide among the ranks.

    ```mlir
    %0 = graph.linear %x, %w1, %b1 {shard = column}
    %1 = graph.activation gelu %0
    %2 = graph.linear %1, %w2, %b2 {shard = free}
    ```

    becomes

    ```mlir
    %0 = graph.linear %x, %w1, %b1 {shard = column}
    %1 = graph.activation gelu %0
    %2 = graph.linear %1, %w2, %b2 {shard = row}
    ```
  }];
  let options = [
    Option<"usualPlan", "usual-plan", "bool", "false",
           "Start free weights from Megatron-LM's plan">];
}

def ResolvePrecision : Pass<"resolve-precision", "::mlir::ModuleOp"> {
  let summary = "Chooses each op's final precision";
  let description = [{
    Linear ops and convolutions have both integer forms, and a fused attention in inference has
    int16. Other ops fall back from int8 to the target's fastest wider type, and from int16 to fp32.
    A precision that is only a default is also withheld where it costs accuracy or saves no time:
    int8 outside the transformer layers, int16 for a convolution there or for training a wide head,
    and 16 bits for embeddings in training. With `approximate_gelu`, it gives a GELU its tanh form.
    Reports `precision`, `smoothing` and `approximate_gelu`.

    ```mlir
    %0 = graph.gather %table[%ids] {graph.decisions = #graph.decisions<precision = i8>}
    ```

    becomes

    ```mlir
    %0 = graph.gather %table[%ids]
    ```
  }];
  let options = [
    Option<"hasFastBf16", "fast-bf16", "bool", "false",
           "Fall back from int8 to bf16 instead of fp32">,
    Option<"hasFastInt16", "fast-int16", "bool", "false",
           "Without fast bf16, let an attention fall back from int8 to int16">,
    ListOption<"layers", "layers", "std::string",
               "The module paths of the transformer layers">];
}

def FuseAttention : Pass<"fuse-attention", "::mlir::ModuleOp"> {
  let summary = "Fuses Q·Kᵀ, softmax, dropout and P·V into one attention op";
  let description = [{
    The fused op never materializes the matrix of scores. Reports `attention`. An elementwise
    op between the scores and the softmax becomes its region `score_mod`, provided that its other
    inputs are distances or terms looked up by them, and that it leaves masked scores alone. Repeated
    keys and values become groups of heads.

    ```mlir
    %0 = graph.scores %q, %k within %spans heads #heads scale 0.125
    %1 = graph.softmax %0
    %2 = graph.pv %1, %v within %spans heads #heads
    ```

    becomes

    ```mlir
    %2 = graph.attention %q, %k, %v within %spans heads #heads scale 0.125
    ```
  }];
}

def Unpad : Pass<"unpad", "::mlir::ModuleOp"> {
  let summary = "Computes real tokens instead of padded positions";
  let description = [{
    Replaces the row space `positions` by `tokens`, and drops the attention masks. Every op that
    reads other rows already ignores the padded ones, so the real rows keep their values.

    ```mlir
    %0 = graph.attention %qkv within %spans mask %mask ... -> tensor<?x768xf32, #positions>
    ```

    becomes

    ```mlir
    %0 = graph.attention %qkv within %spans ... -> tensor<?x768xf32, #tokens>
    ```
  }];
}

def PruneRows : Pass<"prune-rows", "::mlir::ModuleOp"> {
  let summary = "Computes only the rows that a loss or a selection reads";
  let description = [{
    Hoists a selection of rows above the row-wise ops that only it uses. For a cross-entropy it
    selects the rows that have a label.

    ```mlir
    %0 = graph.linear %x, %w, %b : ... -> tensor<?x768xf32, #tokens>
    %1 = graph.gather %0[%first] : ... -> tensor<?x768xf32, #sequences>
    ```

    becomes

    ```mlir
    %0 = graph.gather %x[%first] : ... -> tensor<?x768xf32, #sequences>
    %1 = graph.linear %0, %w, %b : ... -> tensor<?x768xf32, #sequences>
    ```
  }];
}

def WindowLoss : Pass<"window-loss", "::mlir::ModuleOp"> {
  let summary = "Computes a vocabulary's logits and their loss in chunks of rows";
  let description = [{
    The logits of a whole micro-batch can outweigh all other activations. This pass unrolls the
    projection and its cross-entropy over windows of the row space and adds up the losses, so that
    only one window's logits are live at a time.
  }];
  let options = [
    Option<"maxWindows", "max-windows", "int64_t", "16",
           "Each window has launches of its own, so a large row space gets larger windows">];
}

def PropagateSharding : Pass<"propagate-sharding", "::mlir::ModuleOp"> {
  let summary = "Chooses the factor along which each op is sharded";
  let description = [{
    Starts from the weights' `shard` decisions, and propagates them to neighbouring ops wherever
    that saves a collective. Each sharded op gets the index of its factor as `graph.factor`.

    ```mlir
    %0 = graph.linear %x, %w1, %b1 {shard = column}
    %1 = graph.activation gelu %0
    %2 = graph.linear %1, %w2, %b2 {shard = row}
    ```

    becomes

    ```mlir
    %0 = graph.linear %x, %w1, %b1 {shard = column, graph.factor = 0}
    %1 = graph.activation gelu %0 {graph.factor = 0}
    %2 = graph.linear %1, %w2, %b2 {shard = row, graph.factor = 1}
    ```
  }];
}

def Partition : Pass<"partition", "::mlir::ModuleOp"> {
  let summary = "Rewrites the model as the program of one tensor-parallel rank";
  let description = [{
    Each op with a chosen factor works on its shard, and collectives are inserted where a producer
    and a consumer disagree. A parameter is stored sharded if all its users want the same shard.

    ```mlir
    %2 = graph.linear %1, %w, %b {graph.factor = 1} : (tensor<?x8xf32>, tensor<4x8xf32>, ...)
    ```

    becomes

    ```mlir
    %part = graph.linear %1, %w, %b_once : (tensor<?x4xf32>, tensor<4x4xf32>, ...)
    %2 = graph.all_reduce %part over tensor
    ```
  }];
}

def ApplyLora : Pass<"apply-lora", "::mlir::ModuleOp"> {
  let summary = "Adds a low-rank adapter to each linear op that has a `graph.lora`";
  let description = [{
    The two factors become parameters under PEFT's names. They take the precision of the op, and are
    sharded so that the sum needs no more collectives than one on the rank's few columns. Dropout on
    the adapter's input applies only in the entry point that is differentiated.

    ```mlir
    %y = graph.linear %x, %w, %b {graph.lora = #graph.lora<rank = 8, scale = 2.0, dropout = 0.0>}
    ```

    becomes

    ```mlir
    %down = graph.linear %x, %lora_A, %zeros -> tensor<?x8xf32>
    %scaled = graph.elementwise %down
    %update = graph.linear %scaled, %lora_B, %zeros
    %base = graph.linear %x, %w, %b
    %y = graph.add %base, %update
    ```
  }];
}

def PadLinears : Pass<"pad-linears", "::mlir::ModuleOp"> {
  let summary = "Pads a wide linear op's outputs to a multiple of 64";
  let description = [{
    A GPU's fast matmuls and 16-byte accesses need rows that are a multiple of 8 wide, which most
    vocabularies are not. A cross-entropy reads the padded logits, whose bias gives the added classes
    no probability. Any other user gets a slice. A result that only goes to the host is left alone.

    ```mlir
    %0 = graph.linear %x, %w, %b -> tensor<?x30522xf32>
    ```

    becomes

    ```mlir
    %wp = graph.resize %w fill 0.0 : tensor<30522x768xf32> to tensor<30528x768xf32>
    %bp = graph.resize %b fill -65504.0 : tensor<30522xf32> to tensor<30528xf32>
    %padded = graph.linear %x, %wp, %bp -> tensor<?x30528xf32>
    %0 = graph.slice %padded from 0
    ```
  }];
}

def FuseQkv : Pass<"fuse-qkv", "::mlir::ModuleOp"> {
  let summary = "Computes an attention's query, key and value with one linear op";
  let description = [{
    Stacks the three weights into one parameter, so the input is read once. The attention must be
    fused, and the three ops must have the same input and the same decisions. Reports `fuse_qkv`.
    If the model has stacked them itself, the attention reads that stack in place of its slices, and
    one op rotates the queries and the keys in it. Terms that are added to some of the projections,
    as by `apply-lora`, are concatenated and added to the stack.

    ```mlir
    %q = graph.linear %x, %wq, %bq
    %k = graph.linear %x, %wk, %bk
    %v = graph.linear %x, %wv, %bv
    %0 = graph.attention %q, %k, %v within %spans
    ```

    becomes

    ```mlir
    %qkv = graph.linear %x, %wqkv, %bqkv
    %0 = graph.attention %qkv within %spans
    ```
  }];
}

def SplitHeads : Pass<"split-heads", "::mlir::ModuleOp"> {
  let summary = "Computes an attention with large terms a few heads at a time";
  let description = [{
    Only one part's terms then exist at once. It applies to terms that are products of a projection
    with a table, in entry points that keep nothing for a backward pass.

    ```mlir
    %terms = graph.scores %q, %table heads <count = 12, ...>
    %0 = graph.attention %q, %k, %v ... query_terms %terms
    ```

    becomes, with slices of three heads,

    ```mlir
    %terms0 = graph.scores %q0, %table0 heads <count = 3, ...>
    %part0 = graph.attention %q0, %k0, %v0 ... query_terms %terms0
    ...
    %0 = graph.concat %part0, %part1, %part2, %part3
    ```
  }];
}

def Differentiate : Pass<"differentiate", "::mlir::ModuleOp"> {
  let summary = "Adds the backward pass to the entry point with the role `accumulate` or `autograd`";
  let description = [{
    Applies each op's gradient rule in reverse mode, as soon as the gradient of its result is
    complete. It starts from each loss and each `graph.seed`.
    Each parameter that is not frozen gets a `gradient` state, to which every call adds.
  }];
}

def SimplifyCollectives : Pass<"simplify-collectives", "::mlir::ModuleOp"> {
  let summary = "Removes, merges and hoists the collectives of tensor parallelism";
  let description = [{
    Removes `fan_out`, which only matters to differentiation. Starts the all-reduce of an input's
    gradient before the weight's gradient is computed, so that the two overlap. Turns an all-reduce
    of which only one shard is used into a reduce-scatter.

    ```mlir
    %0 = graph.all_reduce %x over tensor
    %1 = graph.all_slice %rank of %0 along 1
    ```

    becomes

    ```mlir
    %1 = graph.reduce_scatter %x over tensor along 1
    ```
  }];
}

def ReduceGradients : Pass<"reduce-gradients", "::mlir::ModuleOp"> {
  let summary = "All-reduces the gradients over the data-parallel ranks, in buckets";
  let description = [{
    A bucket's all-reduce starts as soon as its last gradient is complete, and overlaps with the
    rest of the backward pass. It runs only in the last micro-batch of a step.
  }];
  let options = [
    Option<"bucketBytes", "bucket-bytes", "int64_t", "16 << 20",
           "The size of a bucket: enough to amortize a network's latency">];
}

def AddOptimizer : Pass<"add-optimizer", "::mlir::ModuleOp"> {
  let summary = "Adds the entry point `update`, which clips the gradients and applies AdamW";
  let description = [{
    Declares two moments for each parameter that has a gradient. With a sharded optimizer, each
    data-parallel rank updates its own rows of a matrix, and an all-gather distributes the result.
  }];
}

def Recompute : Pass<"recompute", "::mlir::ModuleOp"> {
  let summary = "Recomputes activations in the backward pass instead of keeping them";
  let description = [{
    This is activation checkpointing. Forward ops with the same `recompute` group are cloned before
    their first backward use, so only the group's inputs stay live. The clones round as the
    originals do and see the same dropout masks, so no result changes.
  }];
}

def ApplyPrecision : Pass<"apply-precision", "::mlir::ModuleOp"> {
  let summary = "Rounds the operands of each op to its 16-bit precision";
  let description = [{
    An activation is rounded once, next to its producer. Accumulators, norms and the residual stream
    stay fp32, as under PyTorch's autocast.

    ```mlir
    %0 = graph.linear %x, %w, %b {graph.decisions = #graph.decisions<precision = bf16>}
    ```

    becomes

    ```mlir
    %x16 = graph.cast %x : tensor<?x8xf32> to tensor<?x8xbf16>
    %w16 = graph.cast %w : tensor<8x8xf32> to tensor<8x8xbf16>
    %0 = graph.linear %x16, %w16, %b
    ```
  }];
}

def UseTensorCores : Pass<"use-tensor-cores", "::mlir::ModuleOp"> {
  let summary = "Chooses the attentions that run on a GPU's tensor cores";
  let description = [{
    It gives the attribute `kernel.tensor_cores` to each attention in 16 bits or tf32 with heads of
    32, 64 or 128, and to its gradient unless it has a `score_mod`. In tf32, heads of 128 would not
    fit the registers. All other attentions use kernels in fp32 arithmetic, which take any head size.
  }];
  let options = [Option<"maxHeadSize", "max-head-size", "int64_t", "128",
                        "The largest head whose tiles fit the target's shared memory">];
}

def AddSelfCheck : Pass<"add-self-check", "::mlir::ModuleOp"> {
  let summary = "Adds the entry point `self_check`, which tests attention on tensor cores";
  let description = [{
    For each head size and precision in the program, it computes a fused and an unfused attention on
    generated inputs. The output `error` is their worst relative difference, in units of the
    tolerance.
  }];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def LowerToLinalg : Pass<"lower-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lowers ops to matmuls and `linalg.generic` ops";
  let description = [{
    A composite without a lowering of its own is decomposed first. Attention and collectives are
    left as they are. Each new op inherits the location and the
    decisions of the layer that it comes from.

    ```mlir
    %0 = graph.linear %x, %w, %b
    ```

    becomes

    ```mlir
    %xw = kernel.matmul %x, %w transposed
    %0 = linalg.generic ins(%xw, %b) { arith.addf }
    ```
  }];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def QuantizeMatmuls : Pass<"quantize-matmuls", "::mlir::ModuleOp"> {
  let summary = "Rewrites each int8 or int16 matmul as quantization, an integer matmul and rescaling";
  let description = [{
    In int8, activations are quantized dynamically and asymmetrically for each token, and weights
    symmetrically for each output channel. In int16, each vector along K is scaled by its norm, in
    the backward pass too. An attention in int16 only gets the mark `kernel.int16`, because its kernel
    quantizes for itself.

    ```mlir
    %0 = kernel.matmul %x, %w transposed {graph.decisions = #graph.decisions<precision = i8>}
    ```

    becomes

    ```mlir
    %x8 = linalg.generic ins(%x, ...) -> tensor<?x8xi8>
    %w8 = linalg.generic ins(%w, ...) -> tensor<8x8xi8>
    %acc = kernel.matmul %x8, %w8 transposed
    %0 = linalg.generic ins(%acc, %zero_points, %w_sums, %x_scales, %w_scales)
    ```
  }];
}

def AssignLayouts : Pass<"assign-layouts", "::mlir::ModuleOp"> {
  let summary = "Blocks each matmul for a CPU's caches and packs its right operand";
  let description = [{
    The `tile` decision overrides the block sizes, and `layout` says whether to pack. The module
    must have a `kernel.target`.

    ```mlir
    %0 = kernel.matmul %x, %w transposed
    ```

    becomes

    ```mlir
    %panels = kernel.pack %w transposed
    %0 = kernel.matmul %x, %panels blocking <...>
    ```

    A constant weight is packed as its first matmul reads it. Where the backward pass needs the
    transpose, that is repacked from those panels, so that the weight is stored only once. Panels
    with interleaved rows, as native bf16 reads them, are stored both ways.
  }];
  let options = [
    Option<"transient", "transient", "bool", "false",
           "Weights are packed on every call, so pack them in the microkernel's element type">];
}

def NarrowCollectives : Pass<"narrow-collectives", "::mlir::ModuleOp"> {
  let summary = "Exchanges the results of a GPU's 16-bit matmuls in 16 bits";
  let description = [{
    One GPU would store such a result in 16 bits too. An all-gather whose result is only rounded
    gathers the rounded shards. Parameters, their gradients and outputs are exchanged in fp32.

    ```mlir
    %part = kernel.matmul %x16, %w16
    %sum = graph.all_reduce %part over tensor : tensor<?x8xf32>
    ```

    becomes

    ```mlir
    %part = kernel.matmul %x16, %w16
    %part16 = linalg.generic ins(%part) { arith.truncf }
    %sum = graph.all_reduce %part16 over tensor : tensor<?x8xbf16>
    ```
  }];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def FoldEpilogues : Pass<"fold-epilogues", "::mlir::ModuleOp"> {
  let summary = "Marks the ops that a GPU's matmul or attention performs as its epilogue";
  let description = [{
    A library GEMM can add a bias, round its result, or accumulate into a gradient. This pass marks
    such ops for `form-dispatches`, and stores the result of a 16-bit matmul in 16 bits. It also folds
    a ReLU or a tanh GELU whose result is only rounded, in entry points that have no backward pass.
  }];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def SaveSoftmax : Pass<"save-softmax", "::mlir::ModuleOp"> {
  let summary = "Gives attention's gradient the results of the forward pass";
  let description = [{
    The gradient then needs no pass of its own over the keys to normalize the weights.

    ```mlir
    %o = graph.attention %qkv ...
    %d = graph.attention_grad %g of %qkv ...
    ```

    becomes

    ```mlir
    %o, %lse = graph.attention %qkv ...
    %d = graph.attention_grad %g of %qkv ... saved %o, %lse
    ```
  }];
}

def HoistWeights : Pass<"hoist-weights", "::mlir::ModuleOp"> {
  let summary = "Moves all computation on parameters alone into the entry point `bind`";
  let description = [{
    `bind` runs once for each checkpoint, and leaves the rounded, quantized or packed weights in
    states. The other entry points read those states, so no weight is a constant in the code.

    ```mlir
    graph.entry @forward {
      %w = graph.read @w
      %panels = kernel.pack %w
    }
    ```

    becomes

    ```mlir
    graph.entry @forward {
      %panels = graph.read @w.bound
    }
    graph.entry @bind role bind {
      %w = graph.read @w
      %panels = kernel.pack %w
      graph.write @w.bound, %panels
    }
    ```
  }];
  let options = [
    Option<"keepMasters", "keep-masters", "bool", "false",
           "Training changes the parameters, so `bind` only copies them">];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def KeepRoundedWeights : Pass<"keep-rounded-weights", "::mlir::ModuleOp"> {
  let summary = "Keeps a 16-bit copy of each master weight that a GPU's matmuls read";
  let description = [{
    The optimizer writes the copy together with the weight. The new entry point `round_weights`
    writes all copies, and the runtime calls it after it has changed the masters itself.

    ```mlir
    %w = graph.read @w.master
    %rounded = linalg.generic ins(%w) { arith.truncf }
    ```

    becomes

    ```mlir
    %rounded = graph.read @w.master.rounded
    ```
  }];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def FormDispatches : Pass<"form-dispatches", "::mlir::ModuleOp"> {
  let summary = "Groups ops into dispatches, each of which becomes one launch";
  let description = [{
    Elementwise ops fuse into the matmul that produces their input, as its epilogue. Row-wise ops on
    the same rows fuse with each other. A `linalg.generic` outside the subset that the back ends
    compile is an error.

    ```mlir
    %0 = kernel.matmul %x, %w
    %1 = linalg.generic ins(%0, %b)
    ```

    becomes

    ```mlir
    %1 = kernel.dispatch(%x, %w, %b) {
      %0 = kernel.matmul ...
      %sum = linalg.generic ...
      kernel.yield %sum
    }
    ```
  }];
  let options = [
    Option<"fuseRows", "fuse-rows", "bool", "true",
           "Fuse `linalg.generic` ops with each other">,
    Option<"fuseColumnSums", "fuse-column-sums", "bool", "false",
           "Also fuse column reductions with the ops on their rows">,
    Option<"foldedOnly", "folded-only", "bool", "false",
           "Fuse only the ops that `fold-epilogues` marked into a matmul or an attention">];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
}

def NarrowResiduals : Pass<"narrow-residuals", "::mlir::ModuleOp"> {
  let summary = "Stores the residual stream in 16 bits between a GPU's launches";
  let description = [{
    It narrows each result of a row-wise dispatch that is the sum or a term of an addition with the
    decision `residual`. If the dispatch already yields a rounded copy for a matmul, that copy serves
    both. Values within a dispatch stay fp32, and so does a result that a port needs.

    ```mlir
    %x, %x16 = kernel.dispatch(...) { ... }
    %y = kernel.dispatch(%branch, %x) { linalg.generic {residual = bf16} { arith.addf } ... }
    ```

    becomes

    ```mlir
    %x16 = kernel.dispatch(...) { ... }
    %y = kernel.dispatch(%branch, %x16) { linalg.generic { arith.extf, arith.addf } ... }
    ```
  }];
}

def BatchDispatches : Pass<"batch-dispatches", "::mlir::ModuleOp"> {
  let summary = "Fuses the optimizer's independent dispatches horizontally";
  let description = [{
    The entry point with the role `update` has a few dispatches for each parameter, and most are too
    small to fill a GPU. Those that do not depend on each other become the members of one dispatch.
  }];
}

def ConvertToPlan : Pass<"convert-to-plan", "::mlir::ModuleOp"> {
  let summary = "Assigns a buffer to each tensor, and outlines dispatches as kernels";
  let description = [{
    Equal dispatches share one kernel, so equal layers share their code. Each collective becomes a
    start and a wait, and the wait is placed as late as possible.

    ```mlir
    %1 = kernel.dispatch(%x, %w) { ... }
    ```

    becomes

    ```mlir
    %1 = plan.alloc
    plan.launch @matmul_768(%x, %w) -> (%1)
    ```
  }];
  let dependentDialects = ["::kiln::plan::PlanDialect"];
}

def PlanMemory : Pass<"plan-memory", "::mlir::ModuleOp"> {
  let summary = "Assigns an offset to each buffer";
  let description = [{
    Globals are laid out one after another. In an entry point's arena the largest buffers are placed
    first, each at the lowest offset that is free for its whole live range.
  }];
  let options = [
    Option<"alignment", "alignment", "int64_t", "64",
           "The alignment of every offset, in bytes">];
}
