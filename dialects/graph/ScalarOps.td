// The primitives whose body is a formula for one element, and the ops of such a body.
include "dialects/graph/GraphBase.td"

class Graph_FormulaOp<string mnemonic>
    : Graph_Op<mnemonic, [Pure, IsolatedFromAbove, SingleBlock, Graph_HasGradient, Graph_HasFactors,
                          DeclareOpInterfaceMethods<Graph_RowWise, ["isRowWise"]>]> {
  let regions = (region SizedRegion<1>:$region);
  let hasRegionVerifier = 1;
}

def Graph_ElementwiseOp : Graph_FormulaOp<"elementwise"> {
  let summary = "Computes each element from the same element of each input";
  let description = [{
    The body takes one element of each input. It may use `graph.index`, any `arith` op on integers,
    the four basic operations, comparisons and selections on floats, and `fma`, `exp`, `log`, `sqrt`,
    `erf`, `sin` and `cos` from `math`. Its gradient is derived from those ops.

    An input of a lower rank is broadcast. If it has a row space, it has the result's leading
    dimensions, and otherwise its trailing ones. So a plain broadcast is this op with an empty formula.

    ```mlir
    %y = graph.elementwise %a, %b : (!rows, !rows) -> !rows {
    ^bb0(%x: f32, %gate: f32):
      %0 = arith.mulf %x, %gate : f32
      graph.yield %0 : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_Elements>:$inputs);
  let results = (outs Graph_Elements:$result);
  let assemblyFormat = "$inputs attr-dict `:` functional-type(operands, results) $region";
  let hasFolder = 1;
}

def Graph_ReduceOp : Graph_FormulaOp<"reduce"> {
  let summary = "The sum or the maximum of a formula along one dimension";
  let description = [{
    The body and the inputs are as in `graph.elementwise`, with the first input's shape in place of
    the result's. The formula's values are never stored.

    `dimension` is the last of a tensor with a row space. A sum may also run along the first of at
    most two dimensions, as the gradient of a bias does. Elements that tie for the maximum share its
    gradient.

    ```mlir
    %squares = graph.reduce sum %x along 1 : (tensor<?x768xf32, #tokens>) -> tensor<?xf32, #tokens> {
    ^bb0(%element: f32):
      %0 = arith.mulf %element, %element : f32
      graph.yield %0 : f32
    }
    ```
  }];
  let arguments = (ins Graph_Reduction:$function, Variadic<Graph_Elements>:$inputs,
                       I64Attr:$dimension);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $function $inputs `along` $dimension attr-dict `:` functional-type(operands, results) $region
  }];
  let extraClassDeclaration = [{
    /// The shape over which the formula is computed.
    ::mlir::RankedTensorType getLoopType() {
      return ::mlir::cast<::mlir::RankedTensorType>(getInputs()[0].getType());
    }
  }];
}

def Graph_IndexOp : Graph_Op<"index", [Pure, ParentOneOf<["ElementwiseOp", "ReduceOp"]>]> {
  let summary = "The current element's index in one dimension";
  let description = [{
    An op whose body uses it is neither sharded nor pruned along that dimension.
  }];
  let arguments = (ins I64Attr:$dimension);
  let results = (outs I32:$result);
  let assemblyFormat = "$dimension attr-dict";
}

def Graph_YieldOp : Graph_Op<"yield", [Pure, Terminator]> {
  let summary = "Gives the value of a formula";
  let description = [{
    It ends the body of a `graph.elementwise`, a `graph.reduce` or an attention.
  }];
  let arguments = (ins AnyTypeOf<[F32, I32]>:$value);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

def Graph_ConstantOp : Graph_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A short vector that the model's config determines";
  let description = [{
    Its elements become part of the code, so it never holds a weight.

    ```mlir
    %frequencies = graph.constant dense<[1.0, 0.01]> : tensor<2xf32>
    ```
  }];
  let arguments = (ins ElementsAttr:$value);
  let results = (outs TensorRankOf<[F32, I32], [1]>:$result);
  let assemblyFormat = "$value attr-dict";
}
