// The optimizer. Its hyper-parameters are tensors, so they are given at run time.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_SumSquaresOp : Graph_Op<"sum_squares", [Pure, AllTypesMatch<["scale", "result"]>]> {
  let summary = "The sum of the squares of scale · input";
  let arguments = (ins Graph_Floats:$input, Graph_Scalar:$scale);
  let results = (outs Graph_Scalar:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Graph_ClipOp : Graph_Op<"clip", [Pure, SameOperandsAndResultType]> {
  let summary = "The gradients' norm, and the factor that unscales them and limits it to `max_norm`";
  let description = [{
    A `max_norm` that is not positive sets no limit. The factor is NaN if the norm is not finite.
  }];
  let arguments = (ins Graph_Scalar:$squares, Graph_Scalar:$max_norm, Graph_Scalar:$scale);
  let results = (outs Graph_Scalar:$norm, Graph_Scalar:$factor);
  let assemblyFormat = "operands attr-dict `:` type($norm)";
}

def Graph_AdamWOp : Graph_Op<"adamw", [Pure, AllTypesMatch<[
    "weight", "gradient", "first_moment", "second_moment",
    "new_weight", "new_gradient", "new_first_moment", "new_second_moment"]>]> {
  let summary = "One step of AdamW on factor · gradient, in place. The gradient becomes zero";
  let description = [{
    Each correction is 1 - beta^t. A `factor` that is NaN leaves the weight and the moments alone.
  }];
  let arguments = (ins Graph_Floats:$weight, Graph_Floats:$gradient, Graph_Floats:$first_moment,
                       Graph_Floats:$second_moment, Graph_Scalar:$factor,
                       Graph_Scalar:$learning_rate, Graph_Scalar:$beta1, Graph_Scalar:$beta2,
                       Graph_Scalar:$epsilon, Graph_Scalar:$correction1, Graph_Scalar:$correction2,
                       Optional<Graph_Scalar>:$weight_decay);
  let results = (outs Graph_Floats:$new_weight, Graph_Floats:$new_gradient,
                      Graph_Floats:$new_first_moment, Graph_Floats:$new_second_moment);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}
