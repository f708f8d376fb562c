// The ops that the layers' gradient rules are made of. `gradient` is that of the layer's result.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_MatmulOp : Graph_Op<"matmul", [Pure, DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "lhs · rhs, or lhsᵀ · rhs";
  let arguments = (ins Graph_StoredRows:$lhs, Graph_Matrix:$rhs, UnitAttr:$transposed);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = [{
    $lhs (`transposed` $transposed^)? `,` $rhs attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDefinition = [{
    ::llvm::MutableArrayRef<::mlir::OpOperand> $cppClass::getNarrowableOperands() {
      return (*this)->getOpOperands();
    }
  }];
}

def Graph_SumRowsOp : Graph_Op<"sum_rows", [Pure]> {
  let summary = "The sum of all rows";
  let arguments = (ins Graph_Rows:$input);
  let results = (outs Graph_Vector:$result);
  let assemblyFormat = "$input attr-dict `:` functional-type(operands, results)";
}

def Graph_ActivationGradOp : Graph_Op<"activation_grad", [Pure, SameOperandsAndResultType]> {
  let summary = "The gradient of an activation's input";
  let arguments = (ins Graph_Activation:$function, Graph_Floats:$gradient, Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$function $gradient `at` $input attr-dict `:` type($result)";
}

def Graph_SoftmaxGradOp : Graph_Op<"softmax_grad", [Pure, SameOperandsAndResultType]> {
  let summary = "The gradient of a softmax's input, from its output";
  let arguments = (ins Graph_Floats:$gradient, Graph_Floats:$output);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$gradient `at` $output attr-dict `:` type($result)";
}

def Graph_LayerNormGradOp
    : Graph_Op<"layer_norm_grad", [Pure, AllTypesMatch<["gradient", "input", "input_gradient"]>,
                                   AllTypesMatch<["weight", "weight_gradient"]>]> {
  let summary = "The gradients of a layer norm's input and weight";
  let arguments = (ins Graph_Rows:$gradient, Graph_Rows:$input, Graph_Vector:$weight,
                       F32Attr:$epsilon);
  let results = (outs Graph_Rows:$input_gradient, Graph_Vector:$weight_gradient);
  let assemblyFormat = [{
    $gradient `at` $input `,` $weight `epsilon` $epsilon attr-dict `:` type($input) `,` type($weight)
  }];
}

def Graph_ZerosOp : Graph_Op<"zeros", [Pure]> {
  let summary = "A tensor of zeros";
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Graph_AccumulateOp : Graph_Op<"accumulate", [Pure, SameOperandsAndResultType]> {
  let summary = "sum + term, in the memory of `sum`, which nothing may use afterwards";
  let arguments = (ins Graph_Floats:$sum, Graph_Floats:$term);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Graph_ScatterAddOp : Graph_Op<"scatter_add", [Pure, DestinationStyleOpInterface,
                                                  AllTypesMatch<["sum", "result"]>]> {
  let summary = "Adds `rows`, in order, to the rows of `sum` at `indices`, in the memory of `sum`";
  let arguments = (ins TensorRankOf<[F32], [2]>:$sum, Graph_RowIntegers:$indices, Graph_Rows:$rows,
                       OptionalAttr<I64Attr>:$skipped_row);
  let results = (outs TensorRankOf<[F32], [2]>:$result);
  let assemblyFormat = [{
    $sum `[` $indices `]` `,` $rows attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() { return getSumMutable(); }
  }];
}
