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

def Kernel_TargetAttr : Kernel_Attr<"Target", "target"> {
  let summary = "What the passes know of a processor. The module holds it as `kernel.target`";
  let description = [{
    A register tile sums `tile_rows` x `tile_columns` results. With `bf16_dot` there is one that
    multiplies pairs of bf16 values. The caches are one core's, in bytes.
  }];
  let parameters = (ins "int64_t":$lanes, "int64_t":$tile_rows, "int64_t":$tile_columns,
                        "int64_t":$l1, "int64_t":$l2,
                        DefaultValuedParameter<"bool", "false">:$bf16_dot);
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral attributeName = "kernel.target";

    /// The target of the module around `op`, or null.
    static TargetAttr lookup(::mlir::Operation *op);

    /// The element type in which the register tile takes operands that are stored as `stored`.
    ::mlir::Type getTileElement(::mlir::Type stored) const;

    /// How many consecutive steps of the sum that tile takes at once.
    int64_t getTileGroup(::mlir::Type stored) const {
      return getTileElement(stored).isBF16() ? 2 : 1;
    }
  }];
}

def Kernel_PanelsAttr : Kernel_Attr<"Panels", "panels"> {
  let summary = "The layout in which a register tile reads a depth x columns matrix";
  let description = [{
    Element (k, n) lies at [n / width][k / group][n % width][k % group]. Zeros fill the columns up
    to a multiple of `width` and the depth up to a multiple of `depthMultiple`. `rows` is the row
    space of a dynamic depth.
  }];
  let parameters = (ins "int64_t":$width, DefaultValuedParameter<"int64_t", "1">:$group,
                        OptionalParameter<"::kiln::graph::RowsAttr">:$rows);
  let extraClassDeclaration = [{
    static constexpr int64_t depthMultiple = 8;
  }];
}

def Kernel_BlockingAttr : Kernel_Attr<"Blocking", "blocking"> {
  let summary = "The most rows and columns in a matmul's task, and the depth that it sums at a time";
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "int64_t":$depth);
}

#endif
