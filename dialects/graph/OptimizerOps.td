// The optimizer. Its hyperparameters are tensors, so they can be given at run time.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_SumSquaresOp : Graph_Op<"sum_squares", [Pure, AllTypesMatch<["scale", "result"]>]> {
  let summary = "The sum of the squares of scale · input";
  let description = [{
    This is one parameter's term of the squared gradient norm. `scale` undoes the loss scaling
    before the values are squared.
  }];
  let arguments = (ins Graph_Floats:$input, Graph_Scalar:$scale);
  let results = (outs Graph_Scalar:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

def Graph_ClipOp : Graph_Op<"clip", [Pure, SameOperandsAndResultType]> {
  let summary = "The gradient norm, and the factor that unscales and clips the gradients";
  let description = [{
    `norm` is the square root of `squares`. `factor` is `scale` times min(1, max_norm / (norm +
    1e-6)), as in `torch.nn.utils.clip_grad_norm_`. A `max_norm` that is not positive disables
    clipping. If the norm is not finite the factor is NaN, which makes `graph.adamw` skip the step.
  }];
  let arguments = (ins Graph_Scalar:$squares, Graph_Scalar:$max_norm, Graph_Scalar:$scale);
  let results = (outs Graph_Scalar:$norm, Graph_Scalar:$factor);
  let assemblyFormat = "operands attr-dict `:` type($norm)";
}

def Graph_AdamWOp : Graph_Op<"adamw", [Pure, AllTypesMatch<[
    "weight", "gradient", "first_moment", "second_moment",
    "new_weight", "new_gradient", "new_first_moment", "new_second_moment"]>]> {
  let summary = "One step of AdamW, in place";
  let description = [{
    Applies the update of `torch.optim.AdamW` to factor · gradient, and resets the gradient to zero.
    `correction1` and `correction2` are the bias corrections, 1 - beta^t. If `factor` is NaN, the
    weight and the moments keep their values.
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
