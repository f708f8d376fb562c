// The primitives that rearrange the static dimensions of a tensor.
include "dialects/graph/GraphBase.td"

class Graph_ShapeOp<string mnemonic>
    : Graph_Op<mnemonic, [Pure, Graph_HasGradient, Graph_HasFactors, Graph_RowWise]> {
  let results = (outs Graph_Floats:$result);
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Graph_SliceOp : Graph_ShapeOp<"slice"> {
  let summary = "Takes consecutive columns, which are the last dimension";
  let description = [{
    `result[row, column] = input[row, first + column]`.

    ```mlir
    %gate = graph.slice %x from 1152 : tensor<?x2304xf32, #tokens> to tensor<?x1152xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, I64Attr:$first);
  let assemblyFormat = "$input `from` $first attr-dict `:` type($input) `to` type($result)";
}

def Graph_PadOp : Graph_ShapeOp<"pad"> {
  let summary = "Puts columns of zeros on both sides of a tensor";
  let description = [{
    `result[row, first + column] = input[row, column]`. This op and `graph.slice` are each other's
    gradient.
  }];
  let arguments = (ins Graph_Floats:$input, I64Attr:$first);
  let assemblyFormat = "$input `at` $first attr-dict `:` type($input) `to` type($result)";
}

def Graph_ResizeOp : Graph_Op<"resize", [Pure, Graph_HasGradient]> {
  let summary = "Appends rows of `fill` to a parameter, or drops its last rows";
  let description = [{
    Only the first dimension changes, and it must be static. The gradient resizes back.

    ```mlir
    %padded = graph.resize %w fill 0.0 : tensor<30522x768xf32> to tensor<30528x768xf32>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, F32Attr:$fill);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `fill` $fill attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

def Graph_ConcatOp : Graph_ShapeOp<"concat"> {
  let summary = "Puts tensors side by side";
  let description = [{
    The result has the columns of each of `parts` in turn, like `torch.cat` along the last dimension.
  }];
  let arguments = (ins Variadic<Graph_Floats>:$parts);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Graph_ReshapeOp : Graph_ShapeOp<"reshape"> {
  let summary = "Gives the same elements another shape";
  let description = [{
    A row space stays the first dimension. Only a fixed one may replace a static dimension, or be
    replaced by one. One row space may replace another if its count is always the same multiple of
    the other's as its bound is, such as the patches of images and the images themselves.

    ```mlir
    %heads = graph.reshape %q : tensor<?x768xf32, #tokens> to tensor<?x12x64xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Floats:$input);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let extraClassDeclaration = [{
    bool isRowWise() { return getRows(getType()) == getRows(getInput().getType()); }
  }];
}

def Graph_TransposeOp : Graph_ShapeOp<"transpose"> {
  let summary = "Permutes the static dimensions";
  let description = [{
    Dimension i of the result is dimension `permutation[i]` of the input, as in `torch.permute`.

    ```mlir
    %y = graph.transpose %x [0, 2, 1] : tensor<?x3x64xf32, #tokens> to tensor<?x64x3xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$input $permutation attr-dict `:` type($input) `to` type($result)";
}
