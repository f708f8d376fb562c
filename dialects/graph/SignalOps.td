// What models of images and sound add to a transformer's layers.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_WhereOp : Graph_Op<"where", [Pure, Graph_HasGradient, Graph_RowWise,
                                       AllTypesMatch<["chosen", "other", "result"]>]> {
  let summary = "The rows of `chosen` where `indices` is `index`, and of `other` elsewhere";
  let arguments = (ins Graph_RowIntegers:$indices, I64Attr:$index, Graph_Rows:$chosen,
                       Graph_Rows:$other);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $indices `is` $index `,` $chosen `,` $other attr-dict `:` type($indices) `,` type($result)
  }];
}

def Graph_AverageOp : Graph_Op<"average", [Pure, Graph_RowWise, SameOperandsAndResultType]> {
  let summary = "Half the sum of two tensors of one shape";
  let arguments = (ins Graph_Rows:$lhs, Graph_Rows:$rhs);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Graph_ConvOp : Graph_Op<"conv", [Pure, AttrSizedOperandSegments,
                                     DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "A convolution down the rows of one sequence, whose columns are its channels";
  let description = [{
    Tap `t` of result row `r` reads input row `r · stride + t - padding`. With padding, `length` is
    the number of input rows, and the rows outside are zeros. `weight` has a column for each tap, and
    a row for each output and each input channel of its group. With a `gain`, each column of the
    weight is scaled to that length.
  }];
  let arguments = (ins Graph_StoredRows:$input, Graph_Matrix:$weight, Graph_Vector:$bias,
                       Optional<Graph_Vector>:$gain, Optional<TensorRankOf<[I32], [0]>>:$length,
                       I64Attr:$stride, I64Attr:$padding, I64Attr:$groups);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $input `,` $weight `,` $bias (`gain` $gain^)? (`length` $length^)? `stride` $stride
    `padding` $padding `groups` $groups attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Graph_ColumnNormOp : Graph_Op<"column_norm", [Pure, AllTypesMatch<["input", "result"]>,
                                                  AllTypesMatch<["weight", "bias"]>]> {
  let summary = "Gives each column mean zero and variance one, then scales and shifts it";
  let arguments = (ins Graph_Rows:$input, Graph_Vector:$weight, Graph_Vector:$bias,
                       F32Attr:$epsilon);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands `epsilon` $epsilon attr-dict `:` type($input) `,` type($weight)";
}

def Graph_CachedAttentionOp : Graph_Op<"cached_attention", [Pure, AllTypesMatch<["query", "result"]>,
                                                            AllTypesMatch<["keys", "values"]>]> {
  let summary = "Attends from each row to the stretch of a cache that its row of `spans` gives";
  let arguments = (ins Graph_Rows:$query, TensorRankOf<[F32], [2]>:$keys,
                       TensorRankOf<[F32], [2]>:$values, Graph_Spans:$spans, Graph_HeadsAttr:$heads,
                       F32Attr:$scale);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $query `,` $keys `,` $values `within` $spans `heads` $heads `scale` $scale attr-dict `:`
    type($query) `,` type($keys) `,` type($spans)
  }];
  let hasVerifier = 1;
}
