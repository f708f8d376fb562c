// The ops of the plan dialect.
include "dialects/graph/GraphBase.td"
include "dialects/plan/PlanBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

def Plan_KernelOp : Plan_Op<"kernel", [IsolatedFromAbove, SingleBlock, Symbol]> {
  let summary = "A dispatch's body, for a back end to compile";
  let description = [{
    Equal dispatches become one kernel, so equal layers share their code. The compiled function
    takes one word for each argument of the body, then one for each result, then the row count of
    each row space that these use, in order of first use.

    ```mlir
    plan.kernel @copy {
    ^bb0(%x: tensor<32xf32>):
      kernel.yield %x : tensor<32xf32>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
}

def Plan_GlobalOp : Plan_Op<"global", [Symbol]> {
  let summary = "A buffer that outlives a call";
  let description = [{
    It is stored at `offset` in its `storage`. `parts` names the checkpoint's tensors that are
    stacked in it. With a `role`, it holds their training state of that kind. With `split`, it holds
    this rank's shard of that dimension.

    ```mlir
    plan.global @bias in weights at 4096 : tensor<768xf32>
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Plan_Storage:$storage,
                       TypeAttrOf<AnyRankedTensor>:$type, OptionalAttr<Graph_Role>:$role,
                       OptionalAttr<StrArrayAttr>:$parts, OptionalAttr<I64Attr>:$offset,
                       OptionalAttr<I64Attr>:$split);
  let assemblyFormat = "$sym_name `in` $storage (`at` $offset^)? attr-dict `:` $type";
}

def Plan_EntryOp : Plan_Op<"entry", [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol]> {
  let summary = "A sequence of launches that the runtime calls by name";
  let description = [{
    The launches run in order, and their buffers live in an arena of `arena` bytes. Once that size
    is set, the verifier proves that every buffer lies inside the arena, that no launch overwrites a
    live buffer, and that no launch uses a collective's output before its wait.

    ```mlir
    plan.entry @forward arena 256 {
      %x = plan.alloc input "x" at 0 : !plan.buffer<tensor<32xf32>>
      %y = plan.alloc output "y" at 128 : !plan.buffer<tensor<32xf32>>
      plan.launch @copy(%x) -> (%y) : (!plan.buffer<tensor<32xf32>>) -> !plan.buffer<tensor<32xf32>>
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<I64Attr>:$arena);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name (`arena` $arena^)? attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def Plan_AllocOp : Plan_Op<"alloc", [HasParent<"EntryOp">]> {
  let summary = "A buffer in the arena";
  let description = [{
    The pass `plan-memory` sets `offset`. Nothing is allocated at run time. A buffer with an `input`
    or `output` name is a port, which the runtime fills or reads. A port stays live until the call
    returns.
  }];
  let arguments = (ins OptionalAttr<I64Attr>:$offset, OptionalAttr<StrAttr>:$input,
                       OptionalAttr<StrAttr>:$output);
  let results = (outs Plan_BufferType:$result);
  let assemblyFormat = [{
    (`input` $input^)? (`output` $output^)? (`at` $offset^)? attr-dict `:` type($result)
  }];
  let extraClassDeclaration = [{
    /// Every buffer is aligned to a cache line.
    static constexpr int64_t alignment = 64;

    bool isPort() { return getInput() || getOutput(); }
    int64_t getByteSize();
  }];
}

def Plan_AddressOp : Plan_Op<"address", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The buffer of a global";
  let description = [{
    It makes a `plan.global` available as an operand of launches. The types of the two must agree.
  }];
  let arguments = (ins FlatSymbolRefAttr:$global);
  let results = (outs Plan_BufferType:$result);
  let assemblyFormat = "$global attr-dict `:` type($result)";
}

def Plan_LaunchOp : Plan_Op<"launch", [AttrSizedOperandSegments,
                                       DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel on all threads and waits for it";
  let description = [{
    `inputs` are the arguments of the kernel's body, and `outputs` receive its results. With
    `skip_if_empty`, the launch is skipped while that row space has no rows.
  }];
  let arguments = (ins FlatSymbolRefAttr:$kernel,
                       Variadic<AnyTypeOf<[Plan_BufferType, I32]>>:$inputs,
                       Variadic<Plan_BufferType>:$outputs,
                       OptionalAttr<Graph_RowsAttr>:$skip_if_empty);
  let assemblyFormat = [{
    $kernel `(` $inputs `)` `->` `(` $outputs `)` attr-dict `:`
    functional-type($inputs, $outputs)
  }];
}

def Plan_CollectiveOp : Plan_Op<"collective", [AttrSizedOperandSegments]> {
  let summary = "Starts a collective operation, or with `wait` waits for it";
  let description = [{
    The start and the wait name the same buffers, and the launches between them overlap with the
    communication. If the shards are not contiguous in the whole tensor, an extra last output serves
    as a staging buffer.

    ```mlir
    plan.collective all_reduce over tensor(%x) -> (%sum)
        : (!plan.buffer<tensor<32xf32>>) -> !plan.buffer<tensor<32xf32>>
    ```
  }];
  let arguments = (ins Plan_CollectiveKind:$kind, Graph_Axis:$axis, UnitAttr:$wait,
                       Variadic<Plan_BufferType>:$inputs, Variadic<Plan_BufferType>:$outputs,
                       DefaultValuedAttr<I64Attr, "0">:$dimension,
                       OptionalAttr<Graph_RowsAttr>:$skip_if_empty);
  let assemblyFormat = [{
    (`wait` $wait^)? $kind `over` $axis `(` $inputs `)` `->` `(` $outputs `)` attr-dict `:`
    functional-type($inputs, $outputs)
  }];
}
