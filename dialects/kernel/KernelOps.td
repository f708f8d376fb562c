// The ops of the kernel dialect.
include "dialects/graph/GraphBase.td"
include "dialects/kernel/KernelBase.td"

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, !listconcat(traits, [Pure])>;

def Kernel_Operand : TensorRankOf<[F32, BF16, F16, I8], [2]>;

def Kernel_DispatchOp : Kernel_Op<"dispatch", [IsolatedFromAbove, SingleBlock]> {
  let summary = "One parallel launch";
  let description = [{
    Only the yielded tensors reach memory. The body's root decides the loops: a matmul, with an
    element-wise epilogue and perhaps a prologue that gathers its left operand, or else the first op:
    an attention, a pack, or `linalg.generic` ops that share their rows or their columns.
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
  let description = [{
    Integers are summed exactly, and the sum is then rounded. They are signed, except for `lhs` with
    `unsigned_lhs`. `rhs` must suit the target's tile.
  }];
  let arguments = (ins Kernel_Operand:$lhs, Kernel_Operand:$rhs, UnitAttr:$transpose_lhs,
                       UnitAttr:$transpose_rhs, OptionalAttr<Kernel_BlockingAttr>:$blocking,
                       UnitAttr:$unsigned_lhs);
  let results = (outs TensorRankOf<[F32], [2]>:$result);
  let assemblyFormat = [{
    $lhs (`transposed` $transpose_lhs^)? `,` $rhs (`transposed` $transpose_rhs^)?
    (`blocking` $blocking^)? attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The dimension of `lhs` that is summed over.
    unsigned getKDimension() { return getTransposeLhs() ? 0 : 1; }
  }];
}

def Kernel_PackOp : Kernel_Op<"pack"> {
  let summary = "Copies a matrix, or its transpose, into panels of the result's element type";
  let arguments = (ins Kernel_Operand:$source, UnitAttr:$transpose);
  let results = (outs Kernel_Operand:$result);
  let assemblyFormat = [{
    $source (`transposed` $transpose^)? attr-dict `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Kernel_UnfoldOp : Kernel_Op<"unfold"> {
  let summary = "Overlapping windows of a matrix's rows, as a view for a matmul to read";
  let description = [{
    Row `r` of the result is the concatenation of the source's rows from `r · stride` on, as many as
    fill it. This is the im2col matrix of an unpadded convolution. Those rows are already adjacent in
    memory, so the op copies nothing: the matmul reads the source with a shorter row stride.

    ```mlir
    // Three taps of 512 channels, at a stride of two.
    %windows = kernel.unfold %x stride 2
        : tensor<?x512xf32, #frames> to tensor<?x1536xf32, #tokens>
    ```

    The result has no buffer of its own, so its only use must be as the untransposed left operand of
    one `kernel.matmul`, whose dispatch it joins. The row counts, which are known only at run time,
    must keep the last window inside the source.
  }];
  let arguments = (ins Graph_StoredRows:$source, ConfinedAttr<I64Attr, [IntPositive]>:$stride);
  let results = (outs Graph_StoredRows:$result);
  let assemblyFormat = "$source `stride` $stride attr-dict `:` type($source) `to` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The distance in memory between two rows of the result, in elements.
    int64_t getRowStride() { return getStride() * getSource().getType().getDimSize(1); }
  }];
}
