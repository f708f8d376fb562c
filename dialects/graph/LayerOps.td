// The layers of a transformer, apart from attention.
include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

def Graph_GatherOp : Graph_Op<"gather", [Pure, DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "The rows of `table` at `indices`: an embedding";
  let arguments = (ins Graph_Matrix:$table, Graph_RowIntegers:$indices);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "$table `[` $indices `]` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_LinearOp : Graph_Op<"linear", [Pure, DeclareOpInterfaceMethods<Graph_Narrowable>]> {
  let summary = "input · weightᵀ + bias";
  let arguments = (ins Graph_StoredRows:$input, Graph_Matrix:$weight, Graph_Vector:$bias);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_AddOp : Graph_Op<"add", [Pure, SameOperandsAndResultType]> {
  let summary = "The sum of two tensors of one shape";
  let arguments = (ins Graph_Floats:$lhs, Graph_Floats:$rhs);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Graph_ActivationOp : Graph_Op<"activation", [Pure, SameOperandsAndResultType]> {
  let summary = "A function of each element";
  let arguments = (ins Graph_Activation:$function, Graph_Floats:$input);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$function $input attr-dict `:` type($result)";
}

def Graph_LayerNormOp : Graph_Op<"layer_norm", [Pure, AllTypesMatch<["input", "result"]>,
                                                AllTypesMatch<["weight", "bias"]>]> {
  let summary = "Gives each row mean zero and variance one, then scales and shifts its columns";
  let arguments = (ins Graph_Rows:$input, Graph_Vector:$weight, Graph_Vector:$bias,
                       F32Attr:$epsilon);
  let results = (outs Graph_Rows:$result);
  let assemblyFormat = "operands `epsilon` $epsilon attr-dict `:` type($input) `,` type($weight)";
  let hasVerifier = 1;
}

def Graph_CastOp : Graph_Op<"cast", [Pure, SameOperandsAndResultShape]> {
  let summary = "Rounds to a narrower format, to nearest even";
  let arguments = (ins Graph_Floats:$input);
  let results = (outs Graph_Stored:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}
