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
    Says which work shares a launch and how its operands lie in memory. The work itself is
    `linalg` bodies around at most one matmul or attention, and holds no schedule.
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

def Kernel_TargetAttr : Kernel_Attr<"Target", "target"> {
  let summary = "What the passes know of a CPU. The module holds it as `kernel.target`";
  let description = [{
    All the tiles sum `tile_columns` columns, which are two or four vectors of `lanes`. The first
    multiplies f32. `l2` is one core's cache, in bytes.
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile_columns, "int64_t":$l2,
                        ArrayRefParameter<"MicrokernelAttr">:$microkernels);
  let assemblyFormat = "`<` struct($lanes, $tile_columns, $l2) `microkernels` `[` $microkernels `]` `>`";
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral attributeName = "kernel.target";

    /// The target of the module around `op`, or null.
    static TargetAttr lookup(::mlir::Operation *op);

    /// The tile for operands that are stored as `stored`: their own, or else that of f32.
    MicrokernelAttr getMicrokernel(::mlir::Type stored) const;
  }];
}

def Kernel_PanelsAttr : Kernel_Attr<"Panels", "panels"> {
  let summary = "The layout in which a register tile reads a depth x columns matrix";
  let description = [{
    Element (k, n) lies at [n / width][k / group][n % width][k % group]. The columns are padded to a
    multiple of `width` and the depth to a multiple of `k_unit`, with zeros wherever a tile
    reads. `rows` is the row space of a dynamic depth.
  }];
  let parameters = (ins "int64_t":$width, DefaultValuedParameter<"int64_t", "1">:$group,
                        DefaultValuedParameter<"int64_t", "8">:$k_unit,
                        OptionalParameter<"::kiln::graph::RowsAttr">:$rows);
  let extraClassDeclaration = [{
    /// Divides every tile's unit.
    static constexpr int64_t minKUnit = 8;
  }];
}

def Kernel_BlockingAttr : Kernel_Attr<"Blocking", "blocking"> {
  let summary = "The most rows and columns in a matmul's task, and the depth that it sums at a time";
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "int64_t":$k);
}

#endif
