// The structure of a program: entry points, their ports, and the tensors that outlive a call.
include "dialects/graph/GraphBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Graph_EntryOp : Graph_Op<"entry", [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol]> {
  let summary = "A straight-line function that the runtime calls";
  let description = [{
    The role tells the passes and the runtime what the entry point is for, so that neither depends
    on its name. No two entry points of a module have the same role, unless it is `none`, which is
    the default. [The artifact](../artifact.md#entry-points) describes each role.

    ```mlir
    graph.entry @accumulate role accumulate {
      ...
      graph.output "loss", %loss : tensor<f32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name,
                       DefaultValuedAttr<Graph_EntryRole, "EntryRole::None">:$role);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name (`role` $role^)? attr-dict-with-keyword $region";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The module's first entry point with this role, or null.
    static EntryOp find(::mlir::ModuleOp module, EntryRole role);
    /// The entry point that gets a backward pass, or null.
    static EntryOp findDifferentiated(::mlir::ModuleOp module) {
      EntryOp entry = find(module, EntryRole::Accumulate);
      return entry ? entry : find(module, EntryRole::Autograd);
    }
    /// Whether the caller computes a loss between the forward and the backward pass.
    bool hasHalves();
  }];
}

def Graph_ParameterOp : Graph_Op<"parameter", [Symbol]> {
  let summary = "A weight that is read from the checkpoint";
  let description = [{
    Its value is the checkpoint's tensors `parts`, concatenated along the first dimension. With
    `split`, each part is this tensor-parallel rank's shard along that dimension. `reshaped` says
    that the checkpoint stores the elements in another shape, so the weight cannot be sharded. A
    `frozen` parameter gets no gradient. A `constant` one is also never saved, so training keeps it
    only in the forms that the kernels read, as inference does.

    ```mlir
    graph.parameter @qkv ["query.weight", "key.weight", "value.weight"] : tensor<2304x768xf32>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<Graph_Floats>:$type,
                       StrArrayAttr:$parts, OptionalAttr<I64Attr>:$split, UnitAttr:$reshaped,
                       UnitAttr:$frozen, UnitAttr:$constant);
  let assemblyFormat =
      "$sym_name $parts (`split` $split^)? (`reshaped` $reshaped^)? (`frozen` $frozen^)? "
      "(`constant` $constant^)? attr-dict `:` $type";
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "::mlir::RankedTensorType":$type,
                                 "::mlir::ArrayAttr":$parts), [{
    build($_builder, $_state, name, type, parts, /*split=*/nullptr, /*reshaped=*/false,
          /*frozen=*/false, /*constant=*/false);
  }]>];
}

def Graph_StateOp : Graph_Op<"state", [Symbol]> {
  let summary = "A tensor that keeps its value between calls";
  let description = [{
    A state with a `role` belongs to the checkpoint's tensors `parts` in training. One without is
    a converted weight that `bind` writes, or a key-value cache.

    ```mlir
    graph.state @w.gradient gradient of ["w"] : tensor<768x768xf32>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttrOf<AnyRankedTensor>:$type,
                       OptionalAttr<Graph_Role>:$role, OptionalAttr<StrArrayAttr>:$parts);
  let assemblyFormat = "$sym_name ($role^ `of` $parts)? attr-dict `:` $type";
}

def Graph_ReadOp : Graph_Op<"read", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The value of a parameter or state when the entry point is called";
  let description = [{
    A `graph.write` in the same entry point does not affect it, so entry points are pure dataflow.

    ```mlir
    %w = graph.read @w : tensor<768x768xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$global);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$global attr-dict `:` type($result)";
}

def Graph_WriteOp : Graph_Op<"write", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Sets the value that a parameter or state has when the entry point returns";
  let description = [{
    The op that computes the value stores it directly in the global, so nothing is copied.

    ```mlir
    graph.write @w.gradient, %sum : tensor<768x768xf32>
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$global, AnyRankedTensor:$value);
  let assemblyFormat = "$global `,` $value attr-dict `:` type($value)";
}

def Graph_InputOp : Graph_Op<"input", [Pure]> {
  let summary = "A tensor that the runtime fills before the call";
  let description = [{
    The runtime finds it by the name `port`.

    ```mlir
    %ids = graph.input "input_ids" : tensor<?xi32, #tokens>
    ```
  }];
  let arguments = (ins StrAttr:$port);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$port attr-dict `:` type($result)";
}

def Graph_WatchOp : Graph_Op<"watch", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The identity, whose gradient is an output";
  let description = [{
    The pass `differentiate` treats the result like a trained parameter, gives its gradient to the
    port `port`, and removes the op.

    ```mlir
    %x = graph.watch %input as "input_gradient.0" : tensor<?x768xf32, #tokens>
    ```
  }];
  let arguments = (ins Graph_Floats:$input, StrAttr:$port);
  let results = (outs Graph_Floats:$result);
  let assemblyFormat = "$input `as` $port attr-dict `:` type($result)";
}

def Graph_OutputOp : Graph_Op<"output"> {
  let summary = "A tensor that the runtime reads after the call";
  let description = [{
    The runtime finds it by the name `port`.

    ```mlir
    graph.output "logits", %logits : tensor<?x2xf32, #tokens>
    ```
  }];
  let arguments = (ins StrAttr:$port, AnyRankedTensor:$value);
  let assemblyFormat = "$port `,` $value attr-dict `:` type($value)";
}
