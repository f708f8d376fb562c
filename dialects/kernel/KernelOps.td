// The ops of the kernel dialect.
include "dialects/graph/GraphBase.td"
include "dialects/kernel/KernelBase.td"

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, !listconcat(traits, [Pure])>;

def Kernel_DispatchOp : Kernel_Op<"dispatch", [IsolatedFromAbove, SingleBlock]> {
  let summary = "One parallel launch";
  let description = [{
    Only the yielded tensors reach memory. The body's first computing op is its root, which decides
    the loops: a matmul with an element-wise epilogue, an attention, a pack, or `linalg.generic`
    ops that share their rows or their columns.
  }];
  let arguments = (ins Variadic<AnyTypeOf<[AnyRankedTensor, I32]>>:$inputs);
  let results = (outs Variadic<AnyRankedTensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs) $region
  }];
  let hasRegionVerifier = 1;
}

def Kernel_YieldOp : Kernel_Op<"yield", [Terminator]> {
  let summary = "The results of a dispatch";
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Kernel_InitOp : Kernel_Op<"init"> {
  let summary = "The destination of a `linalg` op: filled with `value`, or undefined";
  let arguments = (ins OptionalAttr<F32Attr>:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "(`with` $value^)? attr-dict `:` type($result)";
}

def Kernel_MatmulOp : Kernel_Op<"matmul", [DeclareOpInterfaceMethods<Graph_Costed>]> {
  let summary = "lhs · rhs, summed in fp32 in order of depth whatever the blocking";
  let arguments = (ins Graph_Matrix:$lhs, Graph_Matrix:$rhs, UnitAttr:$transpose_lhs,
                       UnitAttr:$transpose_rhs, OptionalAttr<Kernel_BlockingAttr>:$blocking);
  let results = (outs TensorRankOf<[F32], [2]>:$result);
  let assemblyFormat = [{
    $lhs (`transposed` $transpose_lhs^)? `,` $rhs (`transposed` $transpose_rhs^)?
    (`blocking` $blocking^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The dimension of `lhs` that is summed over.
    unsigned getDepthDimension() { return getTransposeLhs() ? 0 : 1; }
  }];
}

def Kernel_PackOp : Kernel_Op<"pack"> {
  let summary = "Copies a matrix, or its transpose, into panels of the result's element type";
  let arguments = (ins Graph_Matrix:$source, UnitAttr:$transpose);
  let results = (outs Graph_Matrix:$result);
  let assemblyFormat = [{
    $source (`transposed` $transpose^)? attr-dict `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}
