// A bias on attention's scores that depends on how far a key lies from its query.
include "dialects/graph/GraphBase.td"

def Graph_Buckets : Graph_RowsOf<[I32], [2]>;

def Graph_DistanceBucketsOp : Graph_Op<"distance_buckets", [Pure]> {
  let summary = "result[row, j] = the bucket of the distance from the row to its sequence's j-th row";
  let description = [{
    Distances are differences of `columns`. The bucket is the number of `limits` that the distance
    reaches, and for a key after the row, one more than the number of all limits is added to that.
    `owners` gives each row's sequence. Past the sequence's end, its last row stands in.
  }];
  let arguments = (ins Graph_RowIntegers:$columns, Graph_Spans:$spans, Graph_RowIntegers:$owners,
                       DenseI32ArrayAttr:$limits);
  let results = (outs Graph_Buckets:$result);
  let assemblyFormat = [{
    $columns `within` $spans `,` $owners `limits` $limits attr-dict `:`
    functional-type(operands, results)
  }];
}

def Graph_BucketBiasOp : Graph_Op<"bucket_bias", [Pure, Graph_HasGradient]> {
  let summary = "result[row, head, j] = table[buckets[row, j], head]";
  let arguments = (ins TensorRankOf<[F32], [2]>:$table, Graph_Buckets:$buckets);
  let results = (outs Graph_Scores:$result);
  let assemblyFormat = "$table `[` $buckets `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_BucketBiasGradOp : Graph_Op<"bucket_bias_grad", [Pure]> {
  let summary = "The gradient of a bucket_bias's table";
  let arguments = (ins Graph_Scores:$gradient, Graph_Buckets:$buckets);
  let results = (outs TensorRankOf<[F32], [2]>:$result);
  let assemblyFormat = "$gradient `at` $buckets attr-dict `:` functional-type(operands, results)";
}
