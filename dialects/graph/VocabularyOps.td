// Look-ups and losses on a vocabulary of which each rank has the `rank`-th share.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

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
