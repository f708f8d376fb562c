// The layers of a transformer apart from attention.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_GatherOp : Graph_Op<"gather", [Pure, Graph_HasGradient, Graph_HasPartition,
                                         DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "Selects the rows of `table` at `indices`";
  let description = [{
    This is an embedding look-up if the table is a parameter, and a selection of rows if it is an
    activation. The table's `padding_row` gets no gradient, like `padding_idx` in PyTorch.

    ```mlir
    %x = graph.gather %table[%ids] : (tensor<30522x768xf32>, tensor<?xi32, #tokens>)
        -> tensor<?x768xf32, #tokens>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$table, Graph_RowIntegers:$indices,
                       OptionalAttr<I64Attr>:$padding_row);
  let results = (outs Graph_RowsOf<[F32, I32], [1, 2]>:$result);
  let assemblyFormat = "$table `[` $indices `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_RowNumbersOp : Graph_Op<"row_numbers", [Pure]> {
  let summary = "Consecutive integers, one for each row";
  let description = [{
    `result[row] = first + row`, like `torch.arange`.
  }];
  let arguments = (ins I32:$first);
  let results = (outs Graph_RowIntegers:$result);
  let assemblyFormat = "`from` $first attr-dict `:` type($result)";
}

class Graph_LayerOp<string mnemonic, list<Trait> traits>
    : Graph_Op<mnemonic, !listconcat(traits, [Pure, Graph_HasGradient, Graph_RowWise])>;

// A composite that overrides its gradient, because the derived one would store more or be less exact.
class Graph_OverridingOp<string mnemonic, list<Trait> traits>
    : Graph_LayerOp<mnemonic, !listconcat(traits, [Graph_HasDecomposition])>;

def Graph_LinearOp : Graph_LayerOp<"linear", [Graph_HasFactors,
                                              DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "A linear layer, input · weightᵀ + bias";
  let description = [{
    The weight has a row for each output, as in `torch.nn.Linear`. The input and the weight may be
    stored in 16 bits, but the accumulators and the result are fp32.

    ```mlir
    %y = graph.linear %x, %weight, %bias
        : (tensor<?x768xf32, #tokens>, tensor<3072x768xf32>, tensor<3072xf32>)
        -> tensor<?x3072xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_StoredRows:$input, Graph_Matrix:$weight, Graph_Vector:$bias);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_AddOp : Graph_OverridingOp<"add", [Graph_HasFactors, SameOperandsAndResultType]> {
  let summary = "The elementwise sum of two tensors";
  let description = [{
    Both have the same type, since nothing is broadcast. Residual connections and sums of embeddings
    use it.
  }];
  let arguments = (ins Graph_Floats:$lhs, Graph_Floats:$rhs);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Graph_ActivationOp : Graph_OverridingOp<"activation", [Graph_HasFactors, SameOperandsAndResultType]> {
  let summary = "An elementwise activation function";
  let description = [{
    `gelu` is the exact form with `erf`, and `gelu_tanh` is its tanh approximation.

    ```mlir
    %y = graph.activation gelu %x : tensor<?x3072xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Activation:$function, Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$function $input attr-dict `:` type($result)";
}

def Graph_LayerNormOp : Graph_OverridingOp<"layer_norm", [AllTypesMatch<["input", "result"]>,
                                                     AllTypesMatch<["weight", "bias"]>]> {
  let summary = "Layer normalization of each row";
  let description = [{
    Computes `(input - mean) / sqrt(variance + epsilon) · weight + bias`, with the mean and the
    biased variance of each row.

    ```mlir
    %y = graph.layer_norm %x, %weight, %bias epsilon 1.0e-12
        : tensor<?x768xf32, #tokens>, tensor<768xf32>
    ```
  }];
  let arguments = (ins Graph_Rows:$input, Graph_Vector:$weight, Graph_Vector:$bias,
                       F32Attr:$epsilon);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands `epsilon` $epsilon attr-dict `:` type($input) `,` type($weight)";
  let hasVerifier = 1;
}

def Graph_RmsNormOp : Graph_Op<"rms_norm", [Pure, Graph_HasDecomposition,
                                            AllTypesMatch<["input", "result"]>]> {
  let summary = "Root mean square normalization of each row, or of each head in it";
  let description = [{
    Computes `input / sqrt(mean(input²) + epsilon) · (offset + weight)`. If the weight is shorter than
    a row, each part of the row that has its length is normalized separately.

    ```mlir
    %y = graph.rms_norm %q, %weight epsilon 1.0e-6 : tensor<?x2048xf32, #tokens>, tensor<128xf32>
    ```
  }];
  let arguments = (ins Graph_Rows:$input, Graph_Vector:$weight, F32Attr:$epsilon,
                       DefaultValuedAttr<F32Attr, "0.0">:$offset);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands `epsilon` $epsilon attr-dict `:` type($input) `,` type($weight)";
  let hasVerifier = 1;
}

def Graph_RotaryOp : Graph_OverridingOp<"rotary", [Graph_HasPartition,
                                                   AllTypesMatch<["input", "result"]>,
                                              AllTypesMatch<["cosines", "sines"]>]> {
  let summary = "The rotary position embedding";
  let description = [{
    A head has twice as many columns as `cosines`. Column i of its first half and column i of its
    second half are a point, which is rotated by the row's i-th angle, or with `inverse` by its
    negative. The op rotates the first `heads` heads and copies the rest, so one op serves stacked
    queries, keys and values. The angles get no gradient.

    It has a lowering of its own, which takes one launch.

    ```mlir
    %y = graph.rotary %qkv, %cos, %sin heads 24 : tensor<?x2304xf32, #tokens>, tensor<?x32xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Rows:$input, Graph_Rows:$cosines, Graph_Rows:$sines, I64Attr:$heads,
                       UnitAttr:$inverse);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    operands `heads` $heads (`inverse` $inverse^)? attr-dict `:` type($input) `,` type($cosines)
  }];
  let hasVerifier = 1;
}

def Graph_DropoutOp : Graph_LayerOp<"dropout", [Graph_HasPartition,
                                                AllTypesMatch<["input", "result"]>]> {
  let summary = "Zeroes a fraction `rate` of the elements, and scales the rest by 1 / (1 - rate)";
  let description = [{
    Whether an element is dropped is a hash of its row's RNG key, the op's `key` and its position in
    the row. No mask is stored: the backward pass and any recomputation derive the same mask from
    the same three values.

    ```mlir
    %y = graph.dropout %x, %rng_keys, %key rate 0.1
        : tensor<?x768xf32, #tokens>, tensor<?xi32, #tokens>
    ```
  }];
  let arguments = (ins Graph_RowsOf<[F32], [2, 3]>:$input, Graph_RowIntegers:$rng_keys, I32:$key,
                       F32Attr:$rate);
  let results = (outs Graph_RowsOf<[F32], [2, 3]>:$result);
  let assemblyFormat = "operands `rate` $rate attr-dict `:` type($input) `,` type($rng_keys)";
}

def Graph_DetachOp : Graph_Op<"detach", [Pure, Graph_HasDecomposition, Graph_HasGradient,
                                         SameOperandsAndResultType]> {
  let summary = "A copy, through which no gradient passes";
  let description = [{
    Its result counts as a constant in differentiation, like that of `torch.Tensor.detach`.
  }];
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_CastOp : Graph_Op<"cast", [Pure, SameOperandsAndResultShape]> {
  let summary = "Rounds fp32 to a narrower type, with ties to even";
  let description = [{
    The pass `apply-precision` inserts it before the operands that are stored in bf16 or fp16.
  }];
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Stored:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def Graph_NormalizeOp : Graph_Op<"normalize", [Pure, Graph_HasDecomposition,
                                               SameOperandsAndResultType]> {
  let summary = "L2 normalization of each row";
  let description = [{
    Divides each row by its norm, or by `epsilon` if that is greater, like
    `torch.nn.functional.normalize`.
  }];
  let arguments = (ins Graph_Rows:$input, F32Attr:$epsilon);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "$input `epsilon` $epsilon attr-dict `:` type($result)";
}
