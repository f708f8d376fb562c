// The frame of a program: entry points, their ports, and the tensors that outlive a call.
include "dialects/graph/GraphBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Graph_EntryOp : Graph_Op<"entry", [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol]> {
  let summary = "A straight-line function that the runtime calls by name";
  let description = [{
    The role tells passes what the entry point is for, so that none depends on its name. A module
    may have any number of `forward` entry points, and at most one with each other role.

    | Role | The entry point |
    | --- | --- |
    | `forward` | evaluates the model without dropout. This is the default |
    | `accumulate` | computes the training loss and, after `differentiate`, accumulates gradients |
    | `update` | takes an optimizer step |
    | `bind` | converts a checkpoint's tensors to the form that the other entry points read |
    | `self_check` | tests a GPU's fused attention kernels |

    ```mlir
    graph.entry @accumulate role accumulate {
      ...
      graph.output "loss", %loss : tensor<f32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       DefaultValuedAttr<Graph_EntryRole, "EntryRole::Forward">:$role);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name (`role` $role^)? attr-dict-with-keyword $region";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The module's first entry point with this role, or null.
    static EntryOp find(::mlir::ModuleOp module, EntryRole role);
  }];
}

def Graph_ParameterOp : Graph_Op<"parameter", [Symbol]> {
  let summary = "The checkpoint's tensors `parts`, stacked along the first dimension";
  let description = "With `split`, each part is this tensor rank's share of that dimension.";
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Graph_Floats>:$type,
                       StrArrayAttr:$parts, OptionalAttr<I64Attr>:$split);
  let assemblyFormat = "$sym_name $parts (`split` $split^)? attr-dict `:` $type";
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "::mlir::RankedTensorType":$type,
                                 "::mlir::ArrayAttr":$parts), [{
    build($_builder, $_state, name, type, parts, /*split=*/nullptr);
  }]>];
}

def Graph_StateOp : Graph_Op<"state", [Symbol]> {
  let summary = "A tensor that entry points share. One with a `role` plays it for the tensors `parts`";
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<AnyRankedTensor>:$type,
                       OptionalAttr<Graph_Role>:$role, OptionalAttr<StrArrayAttr>:$parts);
  let assemblyFormat = "$sym_name ($role^ `of` $parts)? attr-dict `:` $type";
}

def Graph_ReadOp : Graph_Op<"read", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value of a parameter or state when the entry point is called";
  let arguments = (ins FlatSymbolRefAttr:$global);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$global attr-dict `:` type($result)";
}

def Graph_WriteOp : Graph_Op<"write", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value of a parameter or state when the entry point returns";
  let arguments = (ins FlatSymbolRefAttr:$global, AnyRankedTensor:$value);
  let assemblyFormat = "$global `,` $value attr-dict `:` type($value)";
}

def Graph_InputOp : Graph_Op<"input", [Pure]> {
  let summary = "A tensor that the runtime fills before the call";
  let arguments = (ins StrAttr:$port);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$port attr-dict `:` type($result)";
}

def Graph_OutputOp : Graph_Op<"output"> {
  let summary = "A tensor that the runtime reads after the call";
  let arguments = (ins StrAttr:$port, AnyRankedTensor:$value);
  let assemblyFormat = "$port `,` $value attr-dict `:` type($value)";
}
