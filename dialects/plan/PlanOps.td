// The ops of the plan dialect.
include "dialects/graph/GraphBase.td"
include "dialects/plan/PlanBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

def Plan_KernelOp : Plan_Op<"kernel", [IsolatedFromAbove, SingleBlock, Symbol]> {
  let summary = "The body of one or more equal dispatches, for a back end to turn into code";
  let description = [{
    The code takes one word for each of the body's arguments, then for each result, then for the
    row count of each row space that these use, in order of first use.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
}

def Plan_GlobalOp : Plan_Op<"global", [Symbol]> {
  let summary = "A buffer that outlives a call. It stacks the tensors `parts`, or plays `role` for them";
  let arguments = (ins SymbolNameAttr:$sym_name, Plan_Storage:$storage,
                       TypeAttrOf<AnyRankedTensor>:$type, OptionalAttr<Graph_Role>:$role,
                       OptionalAttr<StrArrayAttr>:$parts, OptionalAttr<I64Attr>:$offset,
                       OptionalAttr<I64Attr>:$split);
  let assemblyFormat = "$sym_name `in` $storage (`at` $offset^)? attr-dict `:` $type";
}

def Plan_EntryOp : Plan_Op<"entry", [IsolatedFromAbove, NoTerminator, SingleBlock, Symbol]> {
  let summary = "Launches that run in order, in an arena of `arena` bytes";
  let description = [{
    Once the arena is planned, the verifier proves that every buffer lies inside it and that no
    launch touches memory that holds another live buffer.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<I64Attr>:$arena);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name (`arena` $arena^)? attr-dict-with-keyword $region";
  let hasRegionVerifier = 1;
}

def Plan_AllocOp : Plan_Op<"alloc", [HasParent<"EntryOp">]> {
  let summary = "A buffer in the arena. A port stays live until the call returns";
  let arguments = (ins OptionalAttr<I64Attr>:$offset, OptionalAttr<StrAttr>:$input,
                       OptionalAttr<StrAttr>:$output);
  let results = (outs Plan_BufferType:$result);
  let assemblyFormat = [{
    (`input` $input^)? (`output` $output^)? (`at` $offset^)? attr-dict `:` type($result)
  }];
  let extraClassDeclaration = [{
    /// Every buffer starts a cache line.
    static constexpr int64_t alignment = 64;

    bool isPort() { return getInput() || getOutput(); }
    int64_t getByteSize();
  }];
}

def Plan_AddressOp : Plan_Op<"address", [Pure, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "The buffer of a global";
  let arguments = (ins FlatSymbolRefAttr:$global);
  let results = (outs Plan_BufferType:$result);
  let assemblyFormat = "$global attr-dict `:` type($result)";
}

def Plan_LaunchOp : Plan_Op<"launch", [AttrSizedOperandSegments,
                                       DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "Runs a kernel on all threads and waits for it";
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
  let summary = "The start of an exchange among ranks, or with `wait` its end";
  let description = [{
    Both name the same buffers, which belong to the exchange in between. Shares that do not lie one
    after another in the whole tensor pass through a last output.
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
