// Attention, as the model writes it and fused. Rows attend within their own sequence.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

class Graph_HeadsOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat(traits, [Pure, DeclareOpInterfaceMethods<Graph_Narrowable>,
                                              DeclareOpInterfaceMethods<Graph_Costed>])> {
  let hasVerifier = 1;
}

def Graph_ScoresOp : Graph_HeadsOp<"scores"> {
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

def Graph_SoftmaxOp : Graph_Op<"softmax", [Pure, SameOperandsAndResultType]> {
  let summary = "The softmax over the last dimension";
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

def Graph_MixOp : Graph_HeadsOp<"mix"> {
  let summary = "result[row, head] = Σ weights[row, head, j] · value[j-th row of the sequence, head]";
  let arguments = (ins Graph_Scores:$weights, Graph_StoredRows:$value, Graph_Spans:$spans,
                       Graph_HeadsAttr:$heads);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $weights `,` $value `within` $spans `heads` $heads attr-dict `:`
    functional-type(operands, results)
  }];
}

def Graph_AttentionOp : Graph_HeadsOp<"attention", [AttrSizedOperandSegments]> {
  let summary = "mix(softmax(scores(query, key)), value) without the matrix of scores";
  let description = [{
    `projections` holds the queries, the keys and the values: three tensors, or one with the three
    side by side.
  }];
  let arguments = (ins Variadic<Graph_StoredRows>:$projections, Graph_Spans:$spans,
                       Optional<Graph_RowIntegers>:$mask, Graph_HeadsAttr:$heads, F32Attr:$scale);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $projections `within` $spans (`mask` $mask^)? `heads` $heads `scale` $scale attr-dict `:`
    functional-type(operands, results)
  }];
}
