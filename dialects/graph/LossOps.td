// The losses, and the change of layout that lets one range over a sequence's tokens.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_Logits : Graph_RowsOf<[F32], [2, 3]>;
def Graph_Labels : Graph_RowsOf<[I32], [1, 2]>;
def Graph_LabelWeights : Graph_RowsOf<[F32], [1, 2]>;

def Graph_CrossEntropyOp : Graph_Op<"cross_entropy", [Pure, Graph_HasGradient, Graph_HasPartition,
                                                      Graph_Loss]> {
  let summary = "The weighted sum of cross-entropies over the last dimension of `logits`";
  let description = [{
    `correct` counts the labels of non-zero weight that have the greatest logit.
  }];
  let arguments = (ins Graph_Logits:$logits, Graph_Labels:$labels, Graph_LabelWeights:$weights);
  let results = (outs Graph_Scalar:$loss, Graph_Scalar:$correct);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let builders = [OpBuilder<(ins "::mlir::Value":$logits, "::mlir::Value":$labels,
                                 "::mlir::Value":$weights), [{
    ::mlir::Type scalar = ::mlir::RankedTensorType::get({}, $_builder.getF32Type());
    build($_builder, $_state, scalar, scalar, logits, labels, weights);
  }]>];
  let hasVerifier = 1;
}

def Graph_PenaltyOp : Graph_Op<"penalty", [Pure, Graph_HasGradient, Graph_Loss,
                                           AllTypesMatch<["logits", "targets", "weights"]>]> {
  let summary = "The weighted sum of what each logit costs";
  let description = [{
    `squared` is (logit - target)², and `logistic` the binary cross-entropy of the logit's sigmoid.
  }];
  let arguments = (ins Graph_Penalty:$function, Graph_Rows:$logits, Graph_Rows:$targets,
                       Graph_Rows:$weights);
  let results = (outs Graph_Scalar:$loss);
  let assemblyFormat = "$function operands attr-dict `:` type($logits) `->` type($loss)";
}

def Graph_PenaltyGradOp : Graph_Op<"penalty_grad", [Pure, SameOperandsAndResultType]> {
  let summary = "The gradient of a penalty with respect to the logits";
  let arguments = (ins Graph_Penalty:$function, Graph_Rows:$logits, Graph_Rows:$targets,
                       Graph_Rows:$weights);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "$function operands attr-dict `:` type($result)";
}

def Graph_BySequenceOp : Graph_Op<"by_sequence", [Pure, Graph_HasGradient, Graph_Masked]> {
  let summary = "result[sequence, column, j] = input[j-th row of the sequence, column]";
  let description = [{
    Past the end of a sequence, and where `mask` is zero, the result is the score of a hidden key.
    `owners` gives each row's sequence.
  }];
  let arguments = (ins Graph_Rows:$input, Graph_Spans:$spans, Graph_RowIntegers:$owners,
                       Optional<Graph_RowIntegers>:$mask);
  let results = (outs Graph_Scores:$result);
  let assemblyFormat = [{
    $input `within` $spans `,` $owners (`mask` $mask^)? attr-dict `:`
    functional-type(operands, results)
  }];
}

def Graph_ByTokenOp : Graph_Op<"by_token", [Pure]> {
  let summary = "The inverse of by_sequence";
  let arguments = (ins Graph_Scores:$input, Graph_Spans:$spans, Graph_RowIntegers:$owners);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $input `within` $spans `,` $owners attr-dict `:` functional-type(operands, results)
  }];
}

def Graph_CrossEntropyGradOp
    : Graph_Op<"cross_entropy_grad", [Pure, AllTypesMatch<["logits", "result"]>]> {
  let summary = "The gradient of the loss with respect to the logits";
  let arguments = (ins Graph_Logits:$logits, Graph_Labels:$labels, Graph_LabelWeights:$weights);
  let results = (outs Graph_Logits:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}
