// The values from which a relative position bias is computed, in the shape of attention scores. The
// last dimension counts the rows of the query's sequence, and past its end repeats the last one.
include "dialects/graph/GraphBase.td"

def Graph_Distances : Graph_RowsOf<[I32], [3]>;

def Graph_DistancesOp : Graph_Op<"distances", [Pure]> {
  let summary = "The distance from each key to each query";
  let description = [{
    `result[row, head, j]` is the row's position minus that of the j-th row of its sequence.
  }];
  let arguments = (ins Graph_RowIntegers:$positions, Graph_Spans:$spans, Graph_RowIntegers:$owners);
  let results = (outs Graph_Distances:$result);
  let assemblyFormat = [{
    $positions `within` $spans `,` $owners attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_ReachedOp : Graph_Op<"reached", [Pure]> {
  let summary = "The buckets whose terms a `relative` can read in each row";
  let description = [{
    `result[row]` is the first bucket and one past the last that the distances within the row's
    sequence reach, with the row as the query or, with `of_key`, as the key. Neither `buckets` nor
    the positions in a sequence may decrease.

    ```mlir
    %columns = graph.reached %buckets at %positions within %spans, %owners
        : (tensor<1023xi32>, ...) -> tensor<?x2xi32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Buckets:$buckets, Graph_RowIntegers:$positions, Graph_Spans:$spans,
                       Graph_RowIntegers:$owners, UnitAttr:$of_key);
  let results = (outs Graph_Spans:$result);
  let assemblyFormat = [{
    (`of_key` $of_key^)? $buckets `at` $positions `within` $spans `,` $owners attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

class Graph_BucketOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat(traits, [Pure])> {
  let arguments = (ins Graph_Scores:$input, Graph_Buckets:$buckets, Graph_Distances:$distances,
                       Graph_Spans:$spans, Graph_RowIntegers:$owners, UnitAttr:$of_key);
  let results = (outs Graph_Scores:$result);
  let assemblyFormat = [{
    $input (`of_key` $of_key^)? `[` $buckets `at` $distances `]` `within` $spans `,` $owners attr-dict
    `:` functional-type(operands, results)
  }];
}

def Graph_RelativeOp : Graph_BucketOp<"relative", [Graph_HasGradient, Graph_HasPartition]> {
  let summary = "Looks up a term of each score by the bucket of its distance";
  let description = [{
    `result[row, head, j] = input[row, head, bucket]`. With `of_key`, the input is read at the key's
    row instead of the query's.

    The middle element of `buckets` is the bucket of the distance zero, and a distance beyond either
    end gets that end's bucket. Each bucket must be less than the input's last dimension.

    ```mlir
    %bias = graph.relative %terms[%buckets at %distances] within %spans, %owners
        : (tensor<?x12x32xf32, #tokens>, tensor<183xi32>, ...) -> tensor<?x12x512xf32, #tokens>
    ```
  }];
  let hasVerifier = 1;
}

def Graph_RelativeGradOp : Graph_BucketOp<"relative_grad"> {
  let summary = "The gradient of the terms of a `relative`";
  let description = [{
    Each element of the result is the sum of `input` over the scores that read it.
  }];
}
