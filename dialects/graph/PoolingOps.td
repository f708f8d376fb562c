// From the rows of a sequence to one row for the sequence.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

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
