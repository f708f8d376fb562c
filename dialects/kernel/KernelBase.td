// The kernel dialect with its attributes.
#ifndef KILN_KERNEL_BASE
#define KILN_KERNEL_BASE

include "mlir/IR/AttrTypeBase.td"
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

def Kernel_MicrokernelAttr : Kernel_Attr<"Microkernel", "microkernel"> {
  let summary = "A register tile: the function `symbol`, which sums up to `rows` rows of a product";
  let description = [{
    It multiplies values of `element`, `group` steps of the sum at a time, to a depth that is a
    multiple of `k_unit`. It may want its left operand widened to `wide_lhs`, or read it as
    unsigned.

    With `narrow_sums` it adds steps 0, 1, 4 and 5 of every eight in 16 bits, and steps 2, 3, 6 and 7
    likewise. It is exact if in each such set of the right operand the positive values add up to at
    most 128, and the negative ones to at least -128.
  }];
  let parameters = (ins StringRefParameter<>:$symbol, "::mlir::Type":$element, "int64_t":$rows,
                        DefaultValuedParameter<"int64_t", "1">:$group,
                        DefaultValuedParameter<"int64_t", "8">:$k_unit,
                        OptionalParameter<"::mlir::Type">:$wide_lhs,
                        DefaultValuedParameter<"bool", "false">:$unsigned_lhs,
                        DefaultValuedParameter<"bool", "false">:$narrow_sums);
  let extraClassDeclaration = [{
    ::mlir::Type getLhsElement() const { return getWideLhs() ? getWideLhs() : getElement(); }
    /// i32 for integers, and otherwise f32.
    ::mlir::Type getAccumulatorElement() const;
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
