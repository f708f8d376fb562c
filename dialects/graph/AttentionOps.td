// Attention, both as the model writes it and fused, and its relative position bias. A row attends
// only to the rows of its own sequence.
include "dialects/graph/GraphBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Graph_HeadsOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat(traits, [Pure, DeclareOpInterfaceMethods<Graph_Narrowable>,
                                              DeclareOpInterfaceMethods<Graph_Costed>])> {
  let hasVerifier = 1;
}

def Graph_ScoresOp : Graph_HeadsOp<"scores", [Graph_HasGradient, Graph_HasPartition, Graph_Masked]> {
  let summary = "The scaled attention scores, Q·Kᵀ";
  let description = [{
    `result[row, head, j]` is `scale` times the dot product of the row's query with the key of the
    j-th row of its sequence. `spans` gives each sequence's first row and one past its last.

    A masked key gets the score -1e30. A key is masked if it lies past the end of the sequence, if
    its `mask` is zero, if the heads are causal and it comes after the query, or if it lies outside
    their window. With `zero_masked` it gets zero instead, as the gradient of the weights needs.

    ```mlir
    %s = graph.scores %q, %k within %spans heads <count = 12, size = 64, length = 512> scale 0.125
        : (tensor<?x768xf32, #tokens>, tensor<?x768xf32, #tokens>, tensor<?x2xi32, #sequences>)
        -> tensor<?x12x512xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_StoredRows:$query, Graph_StoredRows:$key, Graph_Spans:$spans,
                       Optional<Graph_RowIntegers>:$mask, Graph_HeadsAttr:$heads, F32Attr:$scale,
                       UnitAttr:$zero_masked);
  let results = (outs Graph_Scores:$result);
  let assemblyFormat = [{
    $query `,` $key `within` $spans (`mask` $mask^)? `heads` $heads `scale` $scale attr-dict `:`
    functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The score of a masked key. It is finite, so that no difference of two scores is NaN.
    static constexpr double maskedScore = -1e30;
    double getMaskedValue() { return getZeroMasked() ? 0 : maskedScore; }
  }];
}

def Graph_SoftmaxOp : Graph_Op<"softmax", [Pure, Graph_HasGradient, Graph_HasFactors,
                                           SameOperandsAndResultType]> {
  let summary = "The softmax over the last dimension";
  let description = [{
    Turns attention scores into the weights P. The row's maximum is subtracted first, so no
    exponential overflows and a masked key's weight is exactly zero.
  }];
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_PvOp : Graph_HeadsOp<"pv", [Graph_HasGradient, Graph_HasPartition]> {
  let summary = "The attention-weighted sum of the values, P·V";
  let description = [{
    `result[row, head]` is `scale` times the sum over j of `weights[row, head, j]` times the value
    of the j-th row of the sequence. With `transposed` the op computes Pᵀ·V for each sequence, which
    the gradients of keys and values need.

    ```mlir
    %o = graph.pv %p, %v within %spans heads <count = 12, size = 64, length = 512>
        : (tensor<?x12x512xf32, #tokens>, tensor<?x768xf32, #tokens>, tensor<?x2xi32, #sequences>)
        -> tensor<?x768xf32, #tokens>
    ```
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

// The operands and the syntax that fused attention and its gradient have in common.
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

// OpAsmOpInterface's defaults keep the results numbered, like those of every other op.
def Graph_AttentionOp
    : Graph_FusedOp<"attention", [Graph_HasGradient, Graph_HasPartition, OpAsmOpInterface], (ins), "",
                    (ins Optional<Graph_Scores>:$bias), "(`bias` $bias^)?"> {
  let summary = "Fused attention, which never stores the matrix of scores";
  let description = [{
    Computes `pv(dropout(softmax(scores(Q, K) + bias)), V)`. The pass `fuse-attention` forms it.

    `projections` holds Q, K and V, either as three tensors or as one tensor with the three side by
    side. `rng_keys`, `key` and `rate` describe an optional dropout on the weights, as in
    `graph.dropout`. The gradient rule does not cover `bias`.

    The optional result `log_sum_exp` is the base-2 logarithm of the softmax's denominator, for each
    row and head.

    ```mlir
    %o = graph.attention %qkv within %spans heads <count = 12, size = 64, length = 512> scale 0.125
        : (tensor<?x2304xf32, #tokens>, tensor<?x2xi32, #sequences>) -> tensor<?x768xf32, #tokens>
    ```
  }];
  let results = (outs Graph_Rows:$result, Optional<Graph_Rows>:$log_sum_exp);
}

def Graph_AttentionGradOp
    : Graph_FusedOp<"attention_grad", [], (ins Graph_StoredRows:$gradient), "$gradient `of`",
                    (ins Optional<Graph_StoredRows>:$output, Optional<Graph_Rows>:$log_sum_exp),
                    "(`saved` $output^ `,` $log_sum_exp)?"> {
  let summary = "The gradients of a fused attention's Q, K and V";
  let description = [{
    `gradient` is the gradient of the attention's result, and the other operands are the attention's
    own. The op recomputes the weights, and has one result for each of `projections`.

    On a GPU, `output` and `log_sum_exp` are the attention's two results, which spare the op a pass
    over the keys.
  }];
  let results = (outs Variadic<Graph_Rows>:$gradients);
}

def Graph_Buckets : Graph_RowsOf<[I32], [2]>;

def Graph_DistanceBucketsOp : Graph_Op<"distance_buckets", [Pure]> {
  let summary = "The relative position bucket of each query and key";
  let description = [{
    `result[row, j]` is the bucket of the distance from the row to the j-th row of its sequence, as
    in T5 and MPNet. A distance is a difference of `columns`, the positions. Its bucket is the
    number of `limits` that it reaches, plus `len(limits) + 1` if the key comes after the query.

    `owners` gives each row's sequence. Past the end of a sequence, its last row is used.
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
  let summary = "Looks up a learned attention bias for each bucket and head";
  let description = [{
    `result[row, head, j] = table[buckets[row, j], head]`. The result has the shape of attention
    scores, and is added to them.
  }];
  let arguments = (ins TensorRankOf<[F32], [2]>:$table, Graph_Buckets:$buckets);
  let results = (outs Graph_Scores:$result);
  let assemblyFormat = "$table `[` $buckets `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_BucketBiasGradOp : Graph_Op<"bucket_bias_grad", [Pure]> {
  let summary = "The gradient of the table of a `bucket_bias`";
  let description = [{
    `result[bucket, head]` is the sum of `gradient[row, head, j]` over all queries and keys in that
    bucket.
  }];
  let arguments = (ins Graph_Scores:$gradient, Graph_Buckets:$buckets);
  let results = (outs TensorRankOf<[F32], [2]>:$result);
  let assemblyFormat = "$gradient `at` $buckets attr-dict `:` functional-type(operands, results)";
}
