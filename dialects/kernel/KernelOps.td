// The ops of the kernel dialect.
include "dialects/graph/GraphBase.td"
include "dialects/kernel/KernelBase.td"

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, !listconcat(traits, [Pure])>;

def Kernel_Operand : TensorRankOf<[F32, BF16, F16, I8, I16], [2]>;

def Kernel_DispatchOp : Kernel_Op<"dispatch", [IsolatedFromAbove, SingleBlock]> {
  let summary = "A group of ops that run as one parallel launch";
  let description = [{
    Only the yielded tensors are written to memory, and the body's root decides the loops. If the
    body has a matmul, that is the root. It may have an elementwise epilogue, and a prologue that
    gathers its left operand. Otherwise the first op is the root: an attention, a scatter, a pack,
    or the first of several `linalg.generic` ops that share their rows or their columns.

    ```mlir
    %y = kernel.dispatch(%x, %w) : (tensor<8x4xf32>, tensor<4x2xf32>) -> tensor<8x2xf32> {
    ^bb0(%lhs: tensor<8x4xf32>, %rhs: tensor<4x2xf32>):
      %0 = kernel.matmul %lhs, %rhs : (tensor<8x4xf32>, tensor<4x2xf32>) -> tensor<8x2xf32>
      kernel.yield %0 : tensor<8x2xf32>
    }
    ```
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
  let summary = "Returns the results of a dispatch";
  let description = [{
    It ends the body of a `kernel.dispatch` or a `plan.kernel`. Each operand is stored to a buffer.
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Kernel_InitOp : Kernel_Op<"init"> {
  let summary = "The destination operand of a `linalg` op";
  let description = [{
    With `value` it is the start of a reduction, and without it the contents are undefined. Unlike
    `tensor.empty` it needs no operand for a dynamic size, which the row space in its type implies.
    It takes no memory.

    ```mlir
    %zeros = kernel.init with 0.0 : tensor<?xf32, #tokens>
    ```
  }];
  let arguments = (ins OptionalAttr<F32Attr>:$value);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "(`with` $value^)? attr-dict `:` type($result)";
}

def Kernel_MatmulOp : Kernel_Op<"matmul", [DeclareOpInterfaceMethods<Graph_Costed>]> {
  let summary = "A matrix multiplication with an fp32 result";
  let description = [{
    Floats are accumulated in fp32 in order of K, so the blocking never changes the result. Integers
    are accumulated exactly in 32 bits and then converted. They are signed, except for `lhs` with
    `unsigned_lhs`. `rhs` may be packed into panels, and its values must suit the `int8_form` of the
    target's microkernel.

    ```mlir
    %y = kernel.matmul %x, %w transposed blocking <rows = 96, columns = 256, k = 768>
        : (tensor<?x768xf32, #tokens>, tensor<3072x768xf32>) -> tensor<?x3072xf32, #tokens>
    ```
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
    /// Which dimension of `lhs` is K.
    unsigned getKDimension() { return getTransposeLhs() ? 0 : 1; }
  }];
}

def Kernel_PackOp : Kernel_Op<"pack"> {
  let summary = "Copies a matrix, or its transpose, into panels";
  let description = [{
    The copy also converts to the result's element type. In inference `hoist-weights` moves the pack
    of a weight into `bind`, so it runs only once. The source may itself be panels, if they are
    transposed and their rows are not interleaved in groups.

    ```mlir
    %panels = kernel.pack %w transposed
        : tensor<3072x768xf32> to tensor<768x3072xf32, #kernel.panels<width = 64>>
    ```
  }];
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

def Kernel_LookUpOp : Kernel_Op<"look_up"> {
  let summary = "One element of a constant table";
  let description = [{
    It appears in the body of a `linalg.generic`. The table becomes read-only data of the code.

    ```mlir
    %bucket = kernel.look_up dense<[2, 1, 0]> : tensor<3xi32> at %i : i32
    ```
  }];
  let arguments = (ins ElementsAttr:$table, Index:$index);
  let results = (outs AnyTypeOf<[F32, I32]>:$result);
  let assemblyFormat = "$table `at` $index attr-dict `:` type($result)";
}
