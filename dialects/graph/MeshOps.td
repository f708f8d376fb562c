// The ops of an SPMD program, which every rank of a mesh runs on its own shard of the tensors.
//
// A replicated tensor has a replicated gradient. So an op that shards or replicates a tensor has
// the op that does the reverse as its gradient.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_RankOp : Graph_Op<"rank", [Pure]> {
  let summary = "This rank's index along an axis of the mesh";
  let description = [{
    The index is given at run time, so all ranks run the same code.

    ```mlir
    %rank = graph.rank tensor
    ```
  }];
  let arguments = (ins Graph_Axis:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Graph_AllSliceOp : Graph_Op<"all_slice", [Pure, Graph_HasGradient]> {
  let summary = "This rank's shard of a replicated tensor";
  let description = [{
    Splits `dimension` into equal shards and takes the `rank`-th, with zeros past the end of the
    input. It needs no communication. Its gradient is a `graph.all_gather`.

    ```mlir
    %shard = graph.all_slice %rank of %x along 1
        : tensor<?x768xf32, #tokens> to tensor<?x384xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, I32:$rank, I64Attr:$dimension);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $rank `of` $input `along` $dimension attr-dict `:` type($input) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Graph_OnceOp : Graph_Op<"once", [Pure, Graph_HasGradient, AllTypesMatch<["input", "result"]>]> {
  let summary = "The input on rank 0, and zeros on all other ranks";
  let description = [{
    It lets a replicated term take part in a sum over the ranks exactly once, as the bias of a
    row-parallel linear layer must.
  }];
  let arguments = (ins Graph_Floats:$input, I32:$rank);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Graph_FanOutOp : Graph_Op<"fan_out", [Pure, Graph_HasGradient, SameOperandsAndResultType]> {
  let summary = "The identity, whose gradient is summed over the tensor-parallel ranks";
  let description = [{
    It marks where a replicated tensor enters sharded work, and is Megatron-LM's operator f. The
    pass `simplify-collectives` removes it after differentiation.
  }];
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

class Graph_CollectiveOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat(traits, [Pure, Graph_Collective])> {
  let hasVerifier = 1;
}

def Graph_AllReduceOp : Graph_CollectiveOp<"all_reduce", [Graph_HasGradient]> {
  let summary = "The sum of each input over the ranks";
  let description = [{
    Several inputs form one bucket. With `skip_if_empty`, nothing is exchanged while that row space
    has no rows, and the results are the inputs.

    ```mlir
    %sum = graph.all_reduce %partial over tensor
        : tensor<?x768xf32, #tokens> to tensor<?x768xf32, #tokens>
    ```
  }];
  let arguments = (ins Variadic<Graph_Stored>:$inputs, Graph_Axis:$axis,
                       OptionalAttr<Graph_RowsAttr>:$skip_if_empty);
  let results = (outs Variadic<Graph_Stored>:$sums);
  let assemblyFormat = "$inputs `over` $axis attr-dict `:` type($inputs) `to` type($sums)";
  let extraClassDeclaration = [{
    /// The sum of one tensor over the tensor ranks.
    static ::mlir::Value sum(::mlir::ImplicitLocOpBuilder &builder, ::mlir::Value term);
  }];
}

class Graph_ResizingOp<string mnemonic, list<Trait> traits = []>
    : Graph_CollectiveOp<mnemonic, traits> {
  let arguments = (ins Graph_Stored:$input, Graph_Axis:$axis, I64Attr:$dimension);
  let results = (outs Graph_Stored:$result);
  let assemblyFormat = [{
    $input `over` $axis `along` $dimension attr-dict `:` type($input) `to` type($result)
  }];
}

def Graph_AllGatherOp : Graph_ResizingOp<"all_gather", [Graph_HasGradient]> {
  let summary = "Concatenates the shards of all ranks along a dimension";
  let description = [{
    Every rank gets the whole tensor. The padding that made the shards equal is dropped.
  }];
}

def Graph_ReduceScatterOp : Graph_ResizingOp<"reduce_scatter"> {
  let summary = "This rank's shard of the sum over the ranks";
  let description = [{
    It equals a `graph.all_slice` of a `graph.all_reduce`, and moves half as much data.
  }];
}

def Graph_AdvanceRngOp : Graph_Op<"advance_rng", [Pure, AllTypesMatch<["rng_keys", "result"]>]> {
  let summary = "Advances RNG keys to the start of this rank's shard";
  let description = [{
    With the new keys, the dropout mask under `key` at position p is the old mask at position p +
    rank · count. So a sharded dropout drops the same elements as an unsharded one, and its kernel
    needs to know nothing of sharding.
  }];
  let arguments = (ins Graph_RowIntegers:$rng_keys, I32:$key, I32:$rank, I64Attr:$count);
  let results = (outs Graph_RowIntegers:$result);
  let assemblyFormat = "operands `by` $count attr-dict `:` type($result)";
}

// The remaining ops are look-ups and losses on a sharded vocabulary.

def Graph_GatherShardOp : Graph_Op<"gather_shard", [Pure, Graph_HasGradient,
                                                    DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "An embedding look-up in this rank's shard of a table";
  let description = [{
    `table` holds the `rank`-th shard of the rows. An index that belongs to another rank gives a row
    of zeros, so the sum over the ranks is the full look-up.
  }];
  let arguments = (ins Graph_Matrix:$table, Graph_RowIntegers:$indices, I32:$rank,
                       OptionalAttr<I64Attr>:$padding_row);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $table `[` $indices `]` `on` $rank attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_ShardIndicesOp : Graph_Op<"shard_indices", [Pure, AllTypesMatch<["indices", "result"]>]> {
  let summary = "Converts global row indices into indices of this rank's shard";
  let description = [{
    Each shard has `count` rows. An index that lies in another shard, or equals `skipped`, becomes
    -1.
  }];
  let arguments = (ins Graph_RowIntegers:$indices, I32:$rank, I64Attr:$count,
                       OptionalAttr<I64Attr>:$skipped);
  let results = (outs Graph_RowIntegers:$result);
  let assemblyFormat = "$indices `on` $rank `count` $count attr-dict `:` type($result)";
}

def Graph_MergeClassesOp : Graph_Op<"merge_classes", [Pure, Graph_HasGradient]> {
  let summary = "Reduces a shard of logits to two numbers for each row";
  let description = [{
    This is the local step of a vocabulary-parallel cross-entropy over `classes` classes. Column 0
    of the result holds the label's logit if this rank has it. Column 1 + rank holds the log-sum-exp
    of this rank's other logits. All else is zero.

    The sum over the ranks is a short row of logits whose cross-entropy for label 0 equals that of
    the whole vocabulary, so no rank needs another's shard. With `greatest`, the maximum replaces
    the log-sum-exp, which preserves whether the label is the best class instead of the loss.
  }];
  let arguments = (ins Graph_Rows:$logits, Graph_RowIntegers:$labels, I32:$rank, I64Attr:$classes,
                       UnitAttr:$greatest);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $logits `,` $labels `on` $rank `of` $classes attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_MergeClassesGradOp
    : Graph_Op<"merge_classes_grad", [Pure, AllTypesMatch<["logits", "result"]>,
                                      AllTypesMatch<["gradient", "merged"]>]> {
  let summary = "The gradient of a `merge_classes` with respect to its logits";
  let description = [{
    `merged` is the forward result. The label's logit gets the gradient of column 0. Every other
    logit gets that of this rank's column, times its softmax weight within the log-sum-exp.
  }];
  let arguments = (ins Graph_Rows:$gradient, Graph_Rows:$merged, Graph_Rows:$logits,
                       Graph_RowIntegers:$labels, I32:$rank, I64Attr:$classes);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands `of` $classes attr-dict `:` functional-type(operands, results)";
}
