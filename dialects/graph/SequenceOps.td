// The primitives that combine the rows of one sequence. `spans` gives each sequence's first row and
// one past its last, and `owners` gives each row's sequence.
include "dialects/graph/GraphBase.td"

def Graph_FirstRowsOp : Graph_Op<"first_rows", [Pure]> {
  let summary = "The index of each sequence's first row";
  let description = [{
    Gathering at these indices selects the `[CLS]` token of each sequence.
  }];
  let arguments = (ins Graph_Spans:$spans);
  let results = (outs Graph_RowIntegers:$result);
  let assemblyFormat = "$spans attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_PoolOp : Graph_Op<"pool", [Pure, Graph_Masked, Graph_HasGradient]> {
  let summary = "Reduces the rows of each sequence to one row";
  let description = [{
    Takes the mean or the maximum of each column, and skips the rows whose `mask` is zero.
    `mean_sqrt_length` divides the sum by the square root of the number of rows. `owners` gives each
    row's sequence, and no sequence has more than `length` rows.

    ```mlir
    %e = graph.pool mean %x within %spans, %owners length 512
        : (tensor<?x768xf32, #tokens>, tensor<?x2xi32, #sequences>, tensor<?xi32, #tokens>)
        -> tensor<?x768xf32, #sequences>
    ```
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

class Graph_AlongSequenceOp<string mnemonic, dag trailing, string trailingFormat>
    : Graph_Op<mnemonic, [Pure, Graph_Masked, Graph_HasGradient, Graph_HasFactors,
                          AllTypesMatch<["input", "result"]>]> {
  let arguments = !con((ins Graph_Rows:$input, Graph_Spans:$spans, Graph_RowIntegers:$owners,
                            Optional<Graph_RowIntegers>:$mask), trailing);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "$input `within` $spans `,` $owners (`mask` $mask^)? " # trailingFormat #
                       " attr-dict `:` functional-type(operands, results)";
}

def Graph_ShiftOp : Graph_AlongSequenceOp<"shift", (ins SI64Attr:$offset), "`by` $offset"> {
  let summary = "Gives each row the value of another row of its sequence";
  let description = [{
    `result[row] = input[row + offset]`, or zero if that lies outside the sequence or if either row's
    `mask` is zero. A convolution over tokens reads its neighbours with it.
  }];
}

def Graph_ScanOp : Graph_AlongSequenceOp<"scan", (ins I64Attr:$length, UnitAttr:$reverse),
                                         "`length` $length (`reverse` $reverse^)?"> {
  let summary = "The cumulative sum over the rows of each sequence";
  let description = [{
    Each row gets the sum of itself and the rows before it, or with `reverse` after it. A row whose
    `mask` is zero adds nothing and gets zero. No sequence has more than `length` rows, and the work
    for each element is proportional to that.
  }];
}
