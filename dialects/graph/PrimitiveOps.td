// The primitives, from which a front end builds the layers that have no op of their own.
include "dialects/graph/GraphBase.td"

class Graph_PrimitiveOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, !listconcat(traits, [Pure, Graph_HasGradient, Graph_RowWise])>;

def Graph_ElementwiseOp : Graph_PrimitiveOp<"elementwise", [Graph_HasFactors, IsolatedFromAbove,
                                                            SingleBlock]> {
  let summary = "Computes each element from the same element of each input";
  let description = [{
    The body takes one element of each input. It may use constants, `arith.sitofp`, the four basic
    operations on floats, and `math.sin` and `math.cos`. Its gradient is derived from those ops.

    An input has the result's shape, or is broadcast: a vector of integers in the result's row space
    gives one value for each row, and a static vector one for each column.

    ```mlir
    %y = graph.elementwise %a, %b : (!rows, !rows) -> !rows {
    ^bb0(%x: f32, %gate: f32):
      %0 = arith.mulf %x, %gate : f32
      graph.yield %0
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_Elements>:$inputs);
  let results = (outs Graph_Rows:$result);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$inputs attr-dict `:` functional-type(operands, results) $region";
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::Type":$result, "::mlir::ValueRange":$inputs,
                                 "::kiln::graph::ScalarFormula":$formula)>];
  let hasRegionVerifier = 1;
}

def Graph_YieldOp : Graph_Op<"yield", [Pure, Terminator, HasParent<"ElementwiseOp">]> {
  let summary = "Gives the value of an element";
  let description = [{
    It ends the body of a `graph.elementwise`.
  }];
  let arguments = (ins F32:$value);
  let assemblyFormat = "$value attr-dict";
}

def Graph_SliceOp : Graph_PrimitiveOp<"slice"> {
  let summary = "Takes consecutive columns";
  let description = [{
    `result[row, column] = input[row, first + column]`.

    ```mlir
    %gate = graph.slice %x from 1152 : tensor<?x2304xf32, #tokens> to tensor<?x1152xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Rows:$input, I64Attr:$first);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "$input `from` $first attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

def Graph_PadOp : Graph_PrimitiveOp<"pad"> {
  let summary = "Puts columns of zeros on both sides of a tensor";
  let description = [{
    `result[row, first + column] = input[row, column]`. This op and `graph.slice` are each other's
    gradient.
  }];
  let arguments = (ins Graph_Rows:$input, I64Attr:$first);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "$input `at` $first attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

def Graph_ConstantOp : Graph_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "A short vector that the model's config determines";
  let description = [{
    Its elements become part of the code, so it never holds a weight.

    ```mlir
    %frequencies = graph.constant dense<[1.0, 0.01]> : tensor<2xf32>
    ```
  }];
  let arguments = (ins FloatElementsAttr<32>:$value);
  let results = (outs Graph_Vector:$result);
  let assemblyFormat = "$value attr-dict";
}
