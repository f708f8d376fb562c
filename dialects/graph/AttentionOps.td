// Attention, as the model writes it and fused. Rows attend within their own sequence.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Graph_HeadsOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat(traits, [Pure, DeclareOpInterfaceMethods<Graph_Narrowable>,
                                              DeclareOpInterfaceMethods<Graph_Costed>])> {
  let hasVerifier = 1;
}

def Graph_ScoresOp : Graph_HeadsOp<"scores", [Graph_HasGradient, Graph_HasPartition, Graph_Masked]> {
  let summary = "result[row, head, j] = scale · query[row, head] · key[j-th row of the sequence, head]";
  let description = [{
    A key that the row may not see gets the score `hiddenScore`: a key past the end of the
    sequence, one whose `mask` is zero, or with causal heads one after the row.
  }];
  let arguments = (ins Graph_StoredRows:$query, Graph_StoredRows:$key, Graph_Spans:$spans,
                       Optional<Graph_RowIntegers>:$mask, Graph_HeadsAttr:$heads, F32Attr:$scale);
  let results = (outs Graph_Scores:$result);
  let assemblyFormat = [{
    $query `,` $key `within` $spans (`mask` $mask^)? `heads` $heads `scale` $scale attr-dict `:`
    functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// Finite, so that no difference of scores is NaN.
    static constexpr double hiddenScore = -1e30;
  }];
}

def Graph_SoftmaxOp : Graph_Op<"softmax", [Pure, Graph_HasGradient, Graph_HasFactors,
                                           SameOperandsAndResultType]> {
  let summary = "The softmax over the last dimension";
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_PvOp : Graph_HeadsOp<"pv", [Graph_HasGradient, Graph_HasPartition]> {
  let summary = "result[row, head] = scale · Σ weights[row, head, j] · value[j-th row, head]";
  let description = [{
    When `transposed`, each sequence's square of weights is transposed first.
  }];
  let arguments = (ins Graph_Scores:$weights, Graph_StoredRows:$value, Graph_Spans:$spans,
                       Graph_HeadsAttr:$heads, DefaultValuedAttr<F32Attr, "1.0">:$scale,
                       UnitAttr:$transposed);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $weights (`transposed` $transposed^)? `,` $value `within` $spans `heads` $heads attr-dict `:`
    functional-type(operands, results)
  }];
}

// `projections` holds the queries, the keys and the values: three tensors, or one with the three
// side by side. `rng_keys`, `key` and `rate` are those of a dropout on the weights, if there is one.
class Graph_FusedOp<string mnemonic, list<Trait> traits, dag leading, string leadingFormat,
                    dag trailing = (ins), string trailingFormat = "">
    : Graph_HeadsOp<mnemonic, !listconcat(traits, [AttrSizedOperandSegments, Graph_Masked])> {
  let arguments = !con(leading, (ins Variadic<Graph_StoredRows>:$projections, Graph_Spans:$spans,
                                     Optional<Graph_RowIntegers>:$mask,
                                     Optional<Graph_RowIntegers>:$rng_keys, Optional<I32>:$key,
                                     Graph_HeadsAttr:$heads, F32Attr:$scale,
                                     OptionalAttr<F32Attr>:$rate), trailing);
  let assemblyFormat = leadingFormat # [{
    $projections `within` $spans (`mask` $mask^)? `heads` $heads `scale` $scale
    (`dropout` $rng_keys^ `,` $key `rate` $rate)?
  }] # trailingFormat # " attr-dict `:` functional-type(operands, results)";
}

def Graph_AttentionOp : Graph_FusedOp<"attention", [Graph_HasGradient, Graph_HasPartition], (ins), "",
                                      (ins Optional<Graph_Scores>:$bias), "(`bias` $bias^)?"> {
  let summary = "mix(dropout(softmax(scores(query, key))), value) without the matrix of scores";
  let description = [{
    `bias` is added to the scaled scores. The gradient rule does not cover it.
  }];
  let results = (outs Graph_Rows:$result);
}

def Graph_AttentionGradOp
    : Graph_FusedOp<"attention_grad", [], (ins Graph_Rows:$gradient), "$gradient `of`"> {
  let summary = "The gradients of an attention's projections. It computes the weights again";
  let results = (outs Variadic<Graph_Rows>:$gradients);
}

// A bias on attention's scores that depends on how far a key lies from its query.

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
