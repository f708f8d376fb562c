// The kernel dialect with its attributes.
#ifndef KILN_KERNEL_BASE
#define KILN_KERNEL_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::kiln::kernel";
  let summary = "A model as parallel launches";
  let description = [{
    Says which work shares a launch, and how its operands are laid out in memory. It sits between
    `graph`, which says only what is computed, and `plan`, which assigns buffers.

    Elementwise work and reductions are upstream `linalg.generic` ops, so one fusion rule and one
    code generator serve every layer. The matmul is an op of its own, because it carries a blocking
    and a packed operand, and becomes calls to a microkernel or to cuBLASLt. A dispatch holds no
    loops: each back end chooses its own.
  }];
  let dependentDialects = ["::kiln::graph::GraphDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::math::MathDialect", "::mlir::tensor::TensorDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Kernel_Attr<string name, string keyword> : AttrDef<Kernel_Dialect, name> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Kernel_Int8Form : I32EnumAttr<"Int8Form", "the operand types of an int8 microkernel", [
    I32EnumAttrCase<"S8S8", 0, "s8s8">,
    I32EnumAttrCase<"S16S8", 1, "s16s8">,
    I32EnumAttrCase<"U8S8", 2, "u8s8">,
    I32EnumAttrCase<"U8S8Acc16", 3, "u8s8_acc16">]> {
  let cppNamespace = "::kiln::kernel";
}

def Kernel_MicrokernelAttr : Kernel_Attr<"Microkernel", "microkernel"> {
  let summary = "A hand-written function that computes one register tile of a matmul";
  let description = [{
    The function `symbol` multiplies up to `rows` rows of the left operand with one panel of the
    right operand. Both hold values of type `element`. One instruction consumes `group` consecutive
    values along K, and K must be a multiple of `k_unit`.

    ```mlir
    #kernel.microkernel<symbol = "kilnMicrokernelAvxVnniI8", element = i8, rows = 6, group = 4,
                        k_unit = 32, int8_form = u8s8>
    ```

    Instruction sets disagree on how they multiply bytes, so `int8_form` tells quantization what to
    produce. The right operand is always signed.

    | Form | Left operand | Instructions |
    | --- | --- | --- |
    | `s8s8` | signed | AMX, and Arm's `sdot` |
    | `s16s8` | signed, and widened to 16 bits when it is copied | no dot product, only ordinary multiplies |
    | `u8s8` | unsigned | VNNI's `vpdpbusd` |
    | `u8s8_acc16` | unsigned | `vpmaddubsw`, which saturates at 16 bits |

    Of every eight values along K, `u8s8_acc16` adds the products at 0, 1, 4 and 5 in 16 bits, and
    likewise those at 2, 3, 6 and 7. It is exact if, in each such set of four weights, the positive
    ones sum to at most 128 and the negative ones to at least -128.
  }];
  let parameters = (ins StringRefParameter<>:$symbol, "::mlir::Type":$element, "int64_t":$rows,
                        DefaultValuedParameter<"int64_t", "1">:$group,
                        DefaultValuedParameter<"int64_t", "8">:$k_unit,
                        DefaultValuedParameter<"Int8Form", "Int8Form::S8S8">:$int8_form);
  let extraClassDeclaration = [{
    /// The type in which the microkernel reads its left operand.
    ::mlir::Type getLhsElement() const;
    /// i32 for integers, and otherwise f32.
    ::mlir::Type getAccumulatorElement() const;

    bool hasUnsignedLhs() const {
      return getInt8Form() == Int8Form::U8S8 || getInt8Form() == Int8Form::U8S8Acc16;
    }

    /// Whether the microkernel should read a left operand of this type, whose rows are `rowStride`
    /// elements apart, straight from memory and not from a copy.
    bool canReadInPlace(::mlir::RankedTensorType lhs, int64_t rowStride) const;
  }];
}

def Kernel_SharedLayoutAttr : Kernel_Attr<"SharedLayout", "shared_layout"> {
  let summary = "How weights are packed if several targets read the same copy";
  let description = [{
    Weights of type `element` are packed with this `group` and `k_unit`, in place of those of the
    target's own microkernel. With `acc16`, int8 weights keep the bound of `u8s8_acc16`, because one
    of the targets needs it.

    ```mlir
    #kernel.shared_layout<element = i8, group = 4, k_unit = 64, acc16 = true>
    ```
  }];
  let parameters = (ins "::mlir::Type":$element, "int64_t":$group, "int64_t":$k_unit,
                        DefaultValuedParameter<"bool", "false">:$acc16);
}

def Kernel_TargetAttr : Kernel_Attr<"Target", "target"> {
  let summary = "What the passes know about the target CPU";
  let description = [{
    The module holds it as `kernel.target`. A vector register has `lanes` floats. Every microkernel
    computes `tile_columns` columns, a multiple of two registers. `l2` is the size of one core's L2
    cache in bytes. There is at most one microkernel for each element type, and the one for f32
    comes first. A target that is one of an artifact's variants lists its `shared_layouts`.

    ```mlir
    #kernel.target<lanes = 8, tile_columns = 16, l2 = 524288
        microkernels [<symbol = "kilnMicrokernelAvx2F32", element = f32, rows = 6>]>
    ```
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile_columns, "int64_t":$l2,
                        ArrayRefParameter<"MicrokernelAttr">:$microkernels,
                        OptionalArrayRefParameter<"SharedLayoutAttr">:$shared_layouts);
  let assemblyFormat = [{
    `<` struct($lanes, $tile_columns, $l2) `microkernels` `[` $microkernels `]`
    (`shared_layouts` `[` $shared_layouts^ `]`)? `>`
  }];
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral attributeName = "kernel.target";

    /// Returns the target of the module around `op`, or null.
    static TargetAttr lookup(::mlir::Operation *op);

    /// Returns the microkernel for operands of type `stored`, or the f32 one if there is none.
    MicrokernelAttr getMicrokernel(::mlir::Type stored) const;
    /// Returns the shared layout of weights of this type, or else that of their microkernel.
    SharedLayoutAttr getWeightLayout(::mlir::Type stored) const;
  }];
}

def Kernel_PanelsAttr : Kernel_Attr<"Panels", "panels"> {
  let summary = "The packed layout in which a microkernel reads a K x N matrix";
  let description = [{
    This tensor encoding cuts a matrix into panels of `width` columns, so that a microkernel reads
    its right operand sequentially. Element (k, n) is at `[n / width][k / group][n % width][k %
    group]`.

    N is padded to a multiple of `width` and K to a multiple of `k_unit`, with zeros wherever a
    microkernel reads. If K is dynamic, `rows` is its row space.

    ```mlir
    tensor<768x3072xbf16, #kernel.panels<width = 64, group = 2>>
    ```
  }];
  let parameters = (ins "int64_t":$width, DefaultValuedParameter<"int64_t", "1">:$group,
                        DefaultValuedParameter<"int64_t", "8">:$k_unit,
                        OptionalParameter<"::kiln::graph::RowsAttr">:$rows);
  let extraClassDeclaration = [{
    /// Every microkernel's `k_unit` is a multiple of this.
    static constexpr int64_t minKUnit = 8;
    /// Whether each panel is a row-major matrix that fills whole K units of the transpose.
    bool isTransposable() const { return getGroup() == 1 && getWidth() % getKUnit() == 0; }
  }];
}

def Kernel_BlockingAttr : Kernel_Attr<"Blocking", "blocking"> {
  let summary = "The cache blocking of a matmul";
  let description = [{
    A task computes a block of at most `rows` x `columns` of the result, and accumulates it in K
    blocks of size `k`. These are MC, NC and KC in BLIS. The blocking affects speed and never the
    result.

    ```mlir
    #kernel.blocking<rows = 96, columns = 256, k = 768>
    ```
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "int64_t":$k);
}

#endif
