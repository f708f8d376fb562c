// The losses, and the change of layout that lets a loss range over the tokens of a sequence.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_Logits : Graph_RowsOf<[F32], [2, 3]>;
def Graph_Labels : Graph_RowsOf<[I32], [1, 2]>;
def Graph_LabelWeights : Graph_RowsOf<[F32], [1, 2]>;

def Graph_CrossEntropyOp : Graph_Op<"cross_entropy", [Pure, Graph_HasGradient, Graph_HasPartition,
                                                      Graph_HasDecomposition, Graph_Loss]> {
  let summary = "The weighted sum of cross-entropies over the last dimension of `logits`";
  let description = [{
    `weights` scales each label's loss, so it expresses both the mean and ignored labels, which have
    weight zero. `correct` counts the labels of non-zero weight whose logit is the greatest.

    With `class_weights` the labels are smoothed: the target of a class is its weight times
    `on_value` if it is the label, and times `off_value` if it is not. That form is not sharded.

    ```mlir
    %loss, %correct = graph.cross_entropy %logits, %labels, %weights
        : (tensor<?x9xf32, #tokens>, tensor<?xi32, #tokens>, tensor<?xf32, #tokens>)
        -> (tensor<f32>, tensor<f32>)
    ```
  }];
  let arguments = (ins Graph_Logits:$logits, Graph_Labels:$labels, Graph_LabelWeights:$weights,
                       Optional<Graph_Vector>:$class_weights, OptionalAttr<F32Attr>:$on_value,
                       OptionalAttr<F32Attr>:$off_value);
  let results = (outs Graph_Scalar:$loss, Graph_Scalar:$correct);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let builders = [OpBuilder<(ins "::mlir::Value":$logits, "::mlir::Value":$labels,
                                 "::mlir::Value":$weights), [{
    ::mlir::Type scalar = ::mlir::RankedTensorType::get({}, $_builder.getF32Type());
    build($_builder, $_state, scalar, scalar, logits, labels, weights,
          /*class_weights=*/nullptr, /*on_value=*/nullptr, /*off_value=*/nullptr);
  }]>];
  let hasVerifier = 1;
}

def Graph_PenaltyOp : Graph_Op<"penalty", [Pure, Graph_HasDecomposition, Graph_HasGradient, Graph_Loss,
                                           AllTypesMatch<["logits", "targets", "weights"]>]> {
  let summary = "The weighted sum of an elementwise loss";
  let description = [{
    `squared` is (logit - target)², for regression. `logistic` is the binary cross-entropy of the
    logit's sigmoid, for multi-label classification.
  }];
  let arguments = (ins Graph_Penalty:$function, Graph_Rows:$logits, Graph_Rows:$targets,
                       Graph_Rows:$weights);
  let results = (outs Graph_Scalar:$loss);
  let assemblyFormat = "$function operands attr-dict `:` type($logits) `->` type($loss)";
}

def Graph_SeedOp : Graph_Op<"seed", [Graph_HasGradient, Graph_Loss,
                                     AllTypesMatch<["value", "gradient"]>]> {
  let summary = "Starts differentiation from a gradient that the caller computes";
  let description = [{
    It stands for a loss outside the program, whose gradient with respect to `value` is `gradient`.
    The pass `differentiate` removes it.

    ```mlir
    graph.seed %logits, %gradient : tensor<?x2xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Floats:$value, Graph_Floats:$gradient);
  let assemblyFormat = "operands attr-dict `:` type($value)";
}

def Graph_BySequenceOp : Graph_Op<"by_sequence", [Pure, Graph_HasGradient, Graph_Masked]> {
  let summary = "Moves each sequence's tokens into the last dimension";
  let description = [{
    `result[sequence, column, j]` is `input[j-th row of the sequence, column]`. Question answering
    uses it to take a cross-entropy over the positions of a sequence.

    Past the end of a sequence, and where `mask` is zero, the result is -1e30, which a softmax turns
    into zero. `owners` gives each row's sequence.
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
  let summary = "The inverse of `by_sequence`";
  let description = [{
    Moves the last dimension back into rows and drops the padding. It is the gradient of
    `graph.by_sequence`.
  }];
  let arguments = (ins Graph_Scores:$input, Graph_Spans:$spans, Graph_RowIntegers:$owners);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $input `within` $spans `,` $owners attr-dict `:` functional-type(operands, results)
  }];
}
