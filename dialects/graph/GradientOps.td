// The ops that the layers' gradient rules build. An operand named `gradient` is the gradient of the
// layer's result.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_MatmulOp : Graph_Op<"matmul", [Pure, DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "A matrix multiplication, lhs · rhs or lhsᵀ · rhs";
  let description = [{
    The gradient rule of `graph.linear` builds two of these. The plain form gives the input's
    gradient. The `transposed` form sums over a row space, and gives the weight's gradient.

    ```mlir
    %dw = graph.matmul %dy transposed, %x
        : (tensor<?x3072xf32, #tokens>, tensor<?x768xf32, #tokens>) -> tensor<3072x768xf32>
    ```
  }];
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

def Graph_PoolGradOp : Graph_Op<"pool_grad", [Pure]> {
  let summary = "The gradient of the rows that a mean has pooled";
  let description = [{
    Each row that is not masked gets its sequence's `gradient`, divided as the sum was. The other
    operands are those of the `graph.pool`.
  }];
  let arguments = (ins Graph_Pooling:$function, Graph_Rows:$gradient, Graph_Spans:$spans,
                       Graph_RowIntegers:$owners, Optional<Graph_RowIntegers>:$mask,
                       I64Attr:$length);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = [{
    $function $gradient `within` $spans `,` $owners (`mask` $mask^)? `length` $length attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def Graph_ZerosOp : Graph_Op<"zeros", [Pure]> {
  let summary = "A tensor of zeros";
  let description = [{
    It stands for a missing bias or a gradient without terms, for example. The type may have a row
    space.
  }];
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Graph_AccumulateOp : Graph_Op<"accumulate", [Pure, SameOperandsAndResultType]> {
  let summary = "Adds `term` to `sum` in place";
  let description = [{
    The result takes over the buffer of `sum`, so nothing may use `sum` afterwards. Each micro-batch
    adds to a parameter's gradient this way.
  }];
  let arguments = (ins Graph_Floats:$sum, Graph_Floats:$term);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Graph_ScatterAddOp : Graph_Op<"scatter_add", [Pure, DestinationStyleOpInterface,
                                                  AllTypesMatch<["sum", "result"]>]> {
  let summary = "Adds `rows` to the rows of `sum` at `indices`, in place";
  let description = [{
    This is the gradient of `graph.gather`. Rows with the same index are added in a fixed order, so
    the result is deterministic. Rows whose index is `skipped_row` are ignored. The result takes
    over the buffer of `sum`. With `maximum`, each element keeps the greatest value instead.

    ```mlir
    %new = graph.scatter_add %sum[%ids], %dy
        : (tensor<30522x768xf32>, tensor<?xi32, #tokens>, tensor<?x768xf32, #tokens>)
        -> tensor<30522x768xf32>
    ```
  }];
  let arguments = (ins TensorRankOf<[F32], [2]>:$sum, Graph_RowIntegers:$indices, Graph_Rows:$rows,
                       OptionalAttr<I64Attr>:$skipped_row, UnitAttr:$maximum);
  let results = (outs TensorRankOf<[F32], [2]>:$result);
  let assemblyFormat = [{
    $sum `[` $indices `]` `,` $rows attr-dict `:` functional-type(operands, results)
  }];
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() { return getSumMutable(); }
  }];
}
