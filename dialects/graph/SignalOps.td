// The layers that image and audio models add to those of a transformer.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_WhereOp : Graph_Op<"where", [Pure, Graph_HasDecomposition,
                                       AllTypesMatch<["chosen", "other", "result"]>]> {
  let summary = "Selects each row from one of two tensors";
  let description = [{
    A row comes from `chosen` where `indices` equals `index`, and from `other` elsewhere. Vision
    models use it to put the class token among the patches.
  }];
  let arguments = (ins Graph_RowIntegers:$indices, I64Attr:$index, Graph_Rows:$chosen,
                       Graph_Rows:$other);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $indices `is` $index `,` $chosen `,` $other attr-dict `:` type($indices) `,` type($result)
  }];
}

def Graph_AverageOp : Graph_Op<"average", [Pure, Graph_HasDecomposition, SameOperandsAndResultType]> {
  let summary = "The elementwise mean of two tensors";
  let description = [{
    DeiT averages the logits of its classification and distillation heads with it.
  }];
  let arguments = (ins Graph_Rows:$lhs, Graph_Rows:$rhs);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Graph_ConvOp : Graph_Op<"conv", [Pure, AttrSizedOperandSegments,
                                     DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "A 1-D convolution over the rows of one sequence";
  let description = [{
    The columns are the channels. Tap `t` of result row `r` reads input row `r · stride + t -
    padding`. With padding, `length` is the number of input rows, and the rows outside them read as
    zeros.

    `weight` has a column for each tap, and a row for each pair of an output channel and an input
    channel of its group. `gain` applies weight normalization: each column of the weight is scaled
    to that norm.

    ```mlir
    %y = graph.conv %x, %weight, %bias stride 2 padding 0 groups 1
        : (tensor<?x512xf32, #frames>, tensor<262144x3xf32>, tensor<512xf32>)
        -> tensor<?x512xf32, #tokens>
    ```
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

def Graph_ColumnNormOp : Graph_Op<"column_norm", [Pure, Graph_HasDecomposition,
                                                  AllTypesMatch<["input", "result"]>,
                                                  AllTypesMatch<["weight", "bias"]>]> {
  let summary = "Normalizes each column over all rows, then scales and shifts it";
  let description = [{
    This is a group normalization with one channel in each group, which follows the first
    convolution of Wav2Vec2.
  }];
  let arguments = (ins Graph_Rows:$input, Graph_Vector:$weight, Graph_Vector:$bias,
                       F32Attr:$epsilon);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands `epsilon` $epsilon attr-dict `:` type($input) `,` type($weight)";
}
