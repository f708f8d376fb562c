// The layers of a transformer, apart from attention.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_GatherOp : Graph_Op<"gather", [Pure, Graph_HasGradient, Graph_HasPartition,
                                         DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "The rows of `table` at `indices`. The table's `padding_row` gets no gradient";
  let arguments = (ins AnyRankedTensor:$table, Graph_RowIntegers:$indices,
                       OptionalAttr<I64Attr>:$padding_row);
  let results = (outs Graph_RowsOf<[F32, I32], [1, 2]>:$result);
  let assemblyFormat = "$table `[` $indices `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_RowNumbersOp : Graph_Op<"row_numbers", [Pure]> {
  let summary = "first, first + 1, and so on";
  let arguments = (ins I32:$first);
  let results = (outs Graph_RowIntegers:$result);
  let assemblyFormat = "`from` $first attr-dict `:` type($result)";
}

class Graph_LayerOp<string mnemonic, list<Trait> traits>
    : Graph_Op<mnemonic, !listconcat(traits, [Pure, Graph_HasGradient, Graph_RowWise])>;

def Graph_LinearOp : Graph_LayerOp<"linear", [Graph_HasFactors,
                                              DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "input · weightᵀ + bias";
  let arguments = (ins Graph_StoredRows:$input, Graph_Matrix:$weight, Graph_Vector:$bias);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_AddOp : Graph_LayerOp<"add", [Graph_HasFactors, SameOperandsAndResultType]> {
  let summary = "The sum of two tensors of one shape";
  let arguments = (ins Graph_Floats:$lhs, Graph_Floats:$rhs);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Graph_ConcatOp : Graph_Op<"concat", [Pure, SameTypeOperands]> {
  let summary = "Vectors of one length, end to end";
  let arguments = (ins Variadic<Graph_Vector>:$parts);
  let results = (outs Graph_Vector:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Graph_ActivationOp : Graph_LayerOp<"activation", [Graph_HasFactors, SameOperandsAndResultType]> {
  let summary = "A function of each element";
  let arguments = (ins Graph_Activation:$function, Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$function $input attr-dict `:` type($result)";
}

def Graph_LayerNormOp : Graph_LayerOp<"layer_norm", [AllTypesMatch<["input", "result"]>,
                                                     AllTypesMatch<["weight", "bias"]>]> {
  let summary = "Gives each row mean zero and variance one, then scales and shifts its columns";
  let arguments = (ins Graph_Rows:$input, Graph_Vector:$weight, Graph_Vector:$bias,
                       F32Attr:$epsilon);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands `epsilon` $epsilon attr-dict `:` type($input) `,` type($weight)";
  let hasVerifier = 1;
}

def Graph_DropoutOp : Graph_LayerOp<"dropout", [Graph_HasPartition,
                                                AllTypesMatch<["input", "result"]>]> {
  let summary = "Zeroes a share `rate` of the elements, and scales the others up to make up for it";
  let description = [{
    An element's fate is a hash of its row's `rng_keys`, the op's `key` and its place in the row. So no
    mask is stored, and every op that is given the same three sees the same mask.
  }];
  let arguments = (ins Graph_RowsOf<[F32], [2, 3]>:$input, Graph_RowIntegers:$rng_keys, I32:$key,
                       F32Attr:$rate);
  let results = (outs Graph_RowsOf<[F32], [2, 3]>:$result);
  let assemblyFormat = "operands `rate` $rate attr-dict `:` type($input) `,` type($rng_keys)";
}

def Graph_CastOp : Graph_Op<"cast", [Pure, SameOperandsAndResultShape]> {
  let summary = "Rounds to a narrower format, to nearest even";
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Stored:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

// From the rows of a sequence to one row for the sequence.

def Graph_FirstRowsOp : Graph_Op<"first_rows", [Pure]> {
  let summary = "The index of each sequence's first row";
  let arguments = (ins Graph_Spans:$spans);
  let results = (outs Graph_RowIntegers:$result);
  let assemblyFormat = "$spans attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_PoolOp : Graph_Op<"pool", [Pure, Graph_Masked]> {
  let summary = "Combines each column over the rows of a sequence whose `mask` is not zero";
  let description = [{
    `owners` gives each row's sequence, which has at most `length` rows. `mean_sqrt_length` divides
    the sum by the square root of the count.
  }];
  let arguments = (ins Graph_Pooling:$function, Graph_Rows:$input, Graph_Spans:$spans,
                       Graph_RowIntegers:$owners, Optional<Graph_RowIntegers>:$mask,
                       I64Attr:$length);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $function $input `within` $spans `,` $owners (`mask` $mask^)? `length` $length attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Graph_NormalizeOp : Graph_Op<"normalize", [Pure, Graph_RowWise, SameOperandsAndResultType]> {
  let summary = "Divides each row by its length, or by `epsilon` if that is greater";
  let arguments = (ins Graph_Rows:$input, F32Attr:$epsilon);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "$input `epsilon` $epsilon attr-dict `:` type($result)";
}
