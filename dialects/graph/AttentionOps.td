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
