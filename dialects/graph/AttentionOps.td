// Attention, both as the model writes it and fused. A row attends only to the rows of its own
// sequence.
include "dialects/graph/GraphBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Graph_HeadsOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat(traits, [Pure, DeclareOpInterfaceMethods<Graph_Narrowable>,
                                              DeclareOpInterfaceMethods<Graph_Costed>])> {
  let hasVerifier = 1;
}

def Graph_ScoresOp : Graph_HeadsOp<"scores", [Graph_HasGradient, Graph_HasPartition, Graph_Masked,
                                              AttrSizedOperandSegments]> {
  let summary = "The scaled attention scores, Q·Kᵀ";
  let description = [{
    `result[row, head, j]` is `scale` times the dot product of the row's query with the key of the
    j-th row of its sequence. `spans` gives each sequence's first row and one past its last.

    A masked key gets the score -1e30. A key is masked if it lies past the end of the sequence, if
    its `mask` is zero, if the heads are causal and it comes after the query, or if it lies outside
    their window. With `zero_masked` it gets zero instead, as the gradient of the weights needs.

    Without `spans`, all rows have the same keys, which are in a fixed row space. The op is then a
    matmul for each head, such as that of the queries with embeddings of relative positions. With
    `column_spans`, each row needs only the columns in its span, and the others are left undefined.

    ```mlir
    %s = graph.scores %q, %k within %spans heads <count = 12, size = 64, length = 512> scale 0.125
        : (tensor<?x768xf32, #tokens>, tensor<?x768xf32, #tokens>, tensor<?x2xi32, #sequences>)
        -> tensor<?x12x512xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_StoredRows:$query, Graph_StoredRows:$key, Optional<Graph_Spans>:$spans,
                       Optional<Graph_RowIntegers>:$mask, Optional<Graph_Spans>:$column_spans,
                       Graph_HeadsAttr:$heads, F32Attr:$scale, UnitAttr:$zero_masked);
  let results = (outs Graph_Scores:$result);
  let assemblyFormat = [{
    $query `,` $key (`within` $spans^)? (`mask` $mask^)? (`columns` $column_spans^)?
    `heads` $heads `scale` $scale attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    /// The score of a masked key. It is finite, so that no difference of two scores is NaN.
    static constexpr double maskedScore = -1e30;
    bool readsOtherRows() { return getSpans() != nullptr; }
    double getMaskedValue() { return getZeroMasked() ? 0 : maskedScore; }
  }];
}

def Graph_SoftmaxOp : Graph_Op<"softmax", [Pure, Graph_HasGradient, Graph_HasFactors,
                                           Graph_HasDecomposition, SameOperandsAndResultType]> {
  let summary = "The softmax over the last dimension";
  let description = [{
    Turns attention scores into the weights P. The row's maximum is subtracted first, so no
    exponential overflows and a masked key's weight is exactly zero.
  }];
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_PvOp : Graph_HeadsOp<"pv", [Graph_HasGradient, Graph_HasPartition,
                                      AttrSizedOperandSegments]> {
  let summary = "The attention-weighted sum of the values, P·V";
  let description = [{
    `result[row, head]` is `scale` times the sum over j of `weights[row, head, j]` times the value
    of the j-th row of the sequence. With `transposed` the op computes Pᵀ·V for each sequence, which
    the gradients of keys and values need. Without `spans`, all rows have the same values, as in
    `graph.scores`, and Pᵀ·V sums over all rows. With `column_spans`, a row's weights must be zero
    outside its span.

    ```mlir
    %o = graph.pv %p, %v within %spans heads <count = 12, size = 64, length = 512>
        : (tensor<?x12x512xf32, #tokens>, tensor<?x768xf32, #tokens>, tensor<?x2xi32, #sequences>)
        -> tensor<?x768xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Scores:$weights, Graph_StoredRows:$value, Optional<Graph_Spans>:$spans,
                       Optional<Graph_Spans>:$column_spans, Graph_HeadsAttr:$heads,
                       DefaultValuedAttr<F32Attr, "1.0">:$scale, UnitAttr:$transposed);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $weights (`transposed` $transposed^)? `,` $value (`within` $spans^)?
    (`columns` $column_spans^)? `heads` $heads attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_RepeatHeadsOp : Graph_Op<"repeat_heads", [Pure, Graph_HasDecomposition, Graph_HasGradient,
                                                    Graph_HasFactors]> {
  let summary = "Repeats each head of keys or values for the query heads that share it";
  let description = [{
    A head has `size` columns, and the result has each several times in a row. Fused attention reads
    the shared heads in place.
  }];
  let arguments = (ins Graph_Rows:$input, I64Attr:$size);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "$input `size` $size attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getGroup() { return getType().getDimSize(1) / getInput().getType().getDimSize(1); }
  }];
}

// The operands and the syntax that fused attention and its gradient have in common.
// OpAsmOpInterface's defaults keep the results numbered, like those of every other op.
class Graph_FusedOp<string mnemonic, list<Trait> traits, dag leading, string leadingFormat,
                    dag trailing = (ins), string trailingFormat = "">
    : Graph_HeadsOp<mnemonic, !listconcat(traits, [AttrSizedOperandSegments, IsolatedFromAbove,
                                                   OpAsmOpInterface, Graph_Masked])> {
  let arguments = !con(leading, (ins Variadic<Graph_Matrix>:$projections, Graph_Spans:$spans,
                                     Optional<Graph_RowIntegers>:$mask,
                                     Optional<Graph_RowIntegers>:$rng_keys, Optional<I32>:$key,
                                     Optional<Graph_RowIntegers>:$positions,
                                     Optional<Graph_Buckets>:$buckets,
                                     Optional<Graph_Scores>:$query_terms,
                                     Optional<Graph_Scores>:$key_terms,
                                     Graph_HeadsAttr:$heads, F32Attr:$scale,
                                     OptionalAttr<F32Attr>:$rate), trailing);
  let regions = (region MaxSizedRegion<1>:$score_mod);
  let assemblyFormat = leadingFormat # [{
    $projections `within` $spans (`mask` $mask^)? `heads` $heads `scale` $scale
    (`dropout` $rng_keys^ `,` $key `rate` $rate)? (`positions` $positions^)? (`buckets` $buckets^)?
    (`query_terms` $query_terms^)? (`key_terms` $key_terms^)?
  }] # trailingFormat # [{
    attr-dict `:` functional-type(operands, results) (`score_mod` $score_mod^)?
  }];
  code commonDeclarations = [{
    /// The arguments of the region `score_mod`.
    enum ScoreArgument { Score, Distance, QueryTerm, KeyTerm };
    bool modifiesScores() { return !getScoreMod().empty(); }
  }];
  let extraClassDeclaration = commonDeclarations;
}

def Graph_AttentionOp
    : Graph_FusedOp<"attention", [Graph_HasGradient, Graph_HasPartition], (ins), ""> {
  let summary = "Fused attention, which never stores the matrix of scores";
  let description = [{
    Computes `pv(dropout(softmax(score_mod(scores(Q, K)))), V)`. The pass `fuse-attention` forms it.

    `projections` holds Q, K and V, either as three tensors or as one tensor with the three side by
    side. `rng_keys`, `key` and `rate` describe an optional dropout on the weights, as in
    `graph.dropout`.

    ```mlir
    %o = graph.attention %qkv within %spans heads <count = 12, size = 64, length = 512> scale 0.125
        : (tensor<?x2304xf32, #tokens>, tensor<?x2xi32, #sequences>) -> tensor<?x768xf32, #tokens>
    ```

    The optional region `score_mod` is a formula, as in `graph.elementwise`, for each score that is
    not masked. It takes the scaled score, the query's position minus the key's, and one element each
    of `query_terms` and `key_terms`, which are looked up as in `graph.relative`. An argument whose
    operand is absent is zero. Whatever depends on the head is a term, so a sharded op needs no index
    of its heads. This is ALiBi, with each head's slope as a term in a single bucket:

    ```mlir
    %o = graph.attention ... positions %positions buckets %zero query_terms %slopes : ... score_mod {
    ^bb0(%score: f32, %distance: i32, %slope: f32, %unused: f32):
      %0 = arith.sitofp %distance : i32 to f32
      %1 = math.fma %slope, %0, %score : f32
      graph.yield %1 : f32
    }
    ```

    If K and V have no row space, they are a cache, and `spans` gives each query its own range of
    their rows. A decoder generates one token for each sequence with this form, which has no gradient.

    The optional result `log_sum_exp` is the logarithm of the softmax's denominator for each row and
    head: the natural one on a CPU, and to base 2 on a GPU.
  }];
  let results = (outs Graph_Rows:$result, Optional<Graph_Rows>:$log_sum_exp);
  let extraClassDeclaration = commonDeclarations # [{
    bool readsCache() { return !getRows(getProjections().back().getType()); }
    bool readsOtherRows() { return !readsCache(); }
  }];
}

def Graph_AttentionGradOp
    : Graph_FusedOp<"attention_grad", [], (ins Graph_StoredRows:$gradient), "$gradient `of`",
                    (ins Optional<Graph_StoredRows>:$output, Optional<Graph_Rows>:$log_sum_exp),
                    "(`saved` $output^ `,` $log_sum_exp)?"> {
  let summary = "The gradients of a fused attention's projections and terms";
  let description = [{
    `gradient` is the gradient of the attention's result. `output` and `log_sum_exp` are its results,
    which `save-softmax` adds, and the other operands and the region are its own.

    The op recomputes the weights. It has a result for each of `projections`, and then for each of
    the terms. The gradients of K and V have a head for each query head, so that no two tasks add to
    the same element.
  }];
  let results = (outs Variadic<Graph_Floats>:$gradients);
  let extraClassDeclaration = commonDeclarations # [{
    ::mlir::ValueRange getProjectionGradients() {
      return getGradients().take_front(getProjections().size());
    }
    /// Each is null if there are no such terms.
    ::mlir::Value getQueryTermGradient() {
      return getQueryTerms() ? getGradients()[getProjections().size()] : nullptr;
    }
    ::mlir::Value getKeyTermGradient() { return getKeyTerms() ? getGradients().back() : nullptr; }
  }];
}
