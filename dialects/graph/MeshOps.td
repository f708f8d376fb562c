// The ops of a program that every rank of a mesh runs on its own share of the tensors.
//
// A tensor that all ranks have alike has a gradient that all have alike. Each op that leaves or
// enters that state has the op that does the reverse as its gradient.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_RankOp : Graph_Op<"rank", [Pure]> {
  let summary = "This rank's place along an axis of the mesh";
  let arguments = (ins Graph_Axis:$axis);
  let results = (outs I32:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Graph_AllSliceOp : Graph_Op<"all_slice", [Pure, Graph_HasGradient]> {
  let summary = "The `rank`-th stretch of a dimension, with zeros past the input's end";
  let arguments = (ins Graph_Floats:$input, I32:$rank, I64Attr:$dimension);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $rank `of` $input `along` $dimension attr-dict `:` type($input) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Graph_OnceOp : Graph_Op<"once", [Pure, Graph_HasGradient, AllTypesMatch<["input", "result"]>]> {
  let summary = "The input on the first rank and zeros on the others, so that their sum counts it once";
  let arguments = (ins Graph_Floats:$input, I32:$rank);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Graph_FanOutOp : Graph_Op<"fan_out", [Pure, Graph_HasGradient, SameOperandsAndResultType]> {
  let summary = "The input, for work that differs among the tensor ranks. Its gradient is their sum";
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
    With `skip_if_empty`, the results are the inputs while that row space has no rows.
  }];
  let arguments = (ins Variadic<Graph_Floats>:$inputs, Graph_Axis:$axis,
                       OptionalAttr<Graph_RowsAttr>:$skip_if_empty);
  let results = (outs Variadic<Graph_Floats>:$sums);
  let assemblyFormat = "$inputs `over` $axis attr-dict `:` type($inputs) `to` type($sums)";
  let extraClassDeclaration = [{
    /// The sum of one tensor over the tensor ranks.
    static ::mlir::Value sum(::mlir::ImplicitLocOpBuilder &builder, ::mlir::Value term);
  }];
}

class Graph_ResizingOp<string mnemonic, list<Trait> traits = []>
    : Graph_CollectiveOp<mnemonic, traits> {
  let arguments = (ins Graph_Floats:$input, Graph_Axis:$axis, I64Attr:$dimension);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $input `over` $axis `along` $dimension attr-dict `:` type($input) `to` type($result)
  }];
}

def Graph_AllGatherOp : Graph_ResizingOp<"all_gather", [Graph_HasGradient]> {
  let summary = "The ranks' shares side by side, less their padding";
}

def Graph_ReduceScatterOp : Graph_ResizingOp<"reduce_scatter"> {
  let summary = "This rank's share of the sum over the ranks";
}

def Graph_AdvanceRngOp : Graph_Op<"advance_rng", [Pure, AllTypesMatch<["rng_keys", "result"]>]> {
  let summary = "The RNG key whose dropout mask under `key` is the old one from place rank · count on";
  let arguments = (ins Graph_RowIntegers:$rng_keys, I32:$key, I32:$rank, I64Attr:$count);
  let results = (outs Graph_RowIntegers:$result);
  let assemblyFormat = "operands `by` $count attr-dict `:` type($result)";
}

// Look-ups and losses on a vocabulary of which each rank has the `rank`-th share.

def Graph_GatherShardOp : Graph_Op<"gather_shard", [Pure, Graph_HasGradient,
                                                    DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "A gather from a share of a table. The rows that other ranks have are zeros";
  let arguments = (ins Graph_Matrix:$table, Graph_RowIntegers:$indices, I32:$rank,
                       OptionalAttr<I64Attr>:$padding_row);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $table `[` $indices `]` `on` $rank attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_ShardIndicesOp : Graph_Op<"shard_indices", [Pure, AllTypesMatch<["indices", "result"]>]> {
  let summary = "Each index's place in a share of `count` rows, or -1 if it is outside or `skipped`";
  let arguments = (ins Graph_RowIntegers:$indices, I32:$rank, I64Attr:$count,
                       OptionalAttr<I64Attr>:$skipped);
  let results = (outs Graph_RowIntegers:$result);
  let assemblyFormat = "$indices `on` $rank `count` $count attr-dict `:` type($result)";
}

def Graph_MergeClassesOp : Graph_Op<"merge_classes", [Pure, Graph_HasGradient]> {
  let summary = "This rank's term of a few logits that have the same cross-entropy as all `classes`";
  let description = [{
    Column 0 has the label's logit, and column 1 + rank the logarithm of the summed exponentials of
    this rank's other logits. The rest is zero. So the sum over the ranks is a row of logits whose
    label is 0, and no rank needs another's share. With `greatest`, the other logits are merged
    into their greatest, which keeps the best class in place of the loss.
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
  let summary = "The gradient of the logits that were `merged`";
  let arguments = (ins Graph_Rows:$gradient, Graph_Rows:$merged, Graph_Rows:$logits,
                       Graph_RowIntegers:$labels, I32:$rank, I64Attr:$classes);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands `of` $classes attr-dict `:` functional-type(operands, results)";
}
