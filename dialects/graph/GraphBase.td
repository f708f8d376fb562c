// The graph dialect with its attributes, interfaces and type constraints.
#ifndef KILN_GRAPH_BASE
#define KILN_GRAPH_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::kiln::graph";
  let summary = "A model as named tensor operations";
  let description = [{
    The graph dialect says what a model computes, and not how. An activation is a tensor whose
    first dimension is a row space, so the same ops serve a padded batch and a ragged one. An op's
    location is its PyTorch module path, by which decisions, errors and profiles refer to it.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect"];
  let useDefaultAttributePrinterParser = 1;
}

class Graph_Op<string mnemonic, list<Trait> traits = []> : Op<Graph_Dialect, mnemonic, traits>;

class Graph_Attr<string name, string keyword> : AttrDef<Graph_Dialect, name> {
  let mnemonic = keyword;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Graph_RowsAttr : Graph_Attr<"Rows", "rows"> {
  let summary = "The row space of a tensor's first, dynamic dimension";
  let description = [{
    All tensors in one row space have the same number of rows. That number is known only at run
    time and is at most `bound`, for which memory is planned.

    With `from N` the space is a window onto the space of the same name: it has that space's rows
    from index N on, up to its own bound. A `fixed` space always has `bound` rows, as a table of
    relative positions does.

    ```mlir
    tensor<?x768xf32, #graph.rows<"tokens", 1024>>
    tensor<?x768xf32, #graph.rows<"tokens", 512 from 512>>
    tensor<?x768xf32, #graph.rows<"distances", 512 fixed = true>>
    ```
  }];
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$bound,
                        DefaultValuedParameter<"int64_t", "-1">:$first,
                        DefaultValuedParameter<"bool", "false">:$fixed);
  let builders = [AttrBuilder<(ins "::llvm::StringRef":$name, "int64_t":$bound), [{
    return $_get($_ctxt, name, bound, -1, false);
  }]>];
  let assemblyFormat = "`<` $name `,` $bound (`from` $first^)? (`fixed` `=` $fixed^)? `>`";
  let extraClassDeclaration = [{
    bool isWindow() const { return getFirst() >= 0; }
  }];
}

def Graph_HeadsAttr : Graph_Attr<"Heads", "heads"> {
  let summary = "The shape of a multi-head attention";
  let description = [{
    There are `count` heads of `size` features, and a query attends to at most `length` keys. With
    `causal`, it does not attend to keys that come after it. With a `window`, it attends only to keys
    that are at most that many rows away. Each `group` of consecutive heads shares one head of keys
    and values.

    ```mlir
    #graph.heads<count = 12, size = 64, length = 512>
    ```
  }];
  let parameters = (ins "int64_t":$count, "int64_t":$size, "int64_t":$length,
                        DefaultValuedParameter<"bool", "false">:$causal,
                        OptionalParameter<"std::optional<int64_t>">:$window,
                        DefaultValuedParameter<"int64_t", "1">:$group);
  let extraClassDeclaration = [{
    int64_t getWidth() const { return getCount() * getSize(); }
    /// The same attention with other numbers of heads.
    HeadsAttr withCount(int64_t count, int64_t group) const {
      return get(getContext(), count, getSize(), getLength(), getCausal(), getWindow(), group);
    }
  }];
}

def Graph_MeshAttr : Graph_Attr<"Mesh", "mesh"> {
  let summary = "The numbers of tensor-parallel and data-parallel ranks";
  let description = [{
    The module holds it as `graph.mesh`. With `shard_optimizer`, each data-parallel rank keeps only
    its own shard of the optimizer's moments.

    ```mlir
    module attributes {graph.mesh = #graph.mesh<tensor = 2, data = 4>} { ... }
    ```
  }];
  let parameters = (ins DefaultValuedParameter<"int64_t", "1">:$tensor,
                        DefaultValuedParameter<"int64_t", "1">:$data,
                        DefaultValuedParameter<"bool", "false">:$shard_optimizer);
}

def Graph_Axis : I32EnumAttr<"Axis", "an axis of the mesh", [
    I32EnumAttrCase<"Tensor", 0, "tensor">,
    I32EnumAttrCase<"Data", 1, "data">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Shard : I32EnumAttr<"Shard", "how an op's weight is sharded", [
    I32EnumAttrCase<"Replicate", 0, "replicate">,
    I32EnumAttrCase<"Column", 1, "column">,
    I32EnumAttrCase<"Row", 2, "row">,
    I32EnumAttrCase<"Vocab", 3, "vocab">,
    I32EnumAttrCase<"Free", 4, "free">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_DecisionsAttr : Graph_Attr<"Decisions", "decisions"> {
  let summary = "What the user's flags and decision files request for one op";
  let description = [{
    An op holds it as `graph.decisions`. The pass that acts on a parameter reports what took effect
    as a remark in the category `decision`.

    - `precision` is absent for fp32. `precision_is_default` says that it comes from a flag for the
      whole model, and not from a rule, so `resolve-precision` may keep a sensitive op wider.
    - A tile size of zero leaves the choice to the target.
    - Ops with the same nonzero `recompute` are recomputed together from their common inputs.
    - `shard = free` leaves the choice to `propagate-sharding`.
    - `smoothing` is a flat list of pairs, each an input channel and its factor.
    - `residual` is the type in which an addition's tensors are stored. It is absent for fp32.

    ```mlir
    #graph.decisions<precision = bf16, fuse_qkv = false, shard = column>
    ```
  }];
  let parameters = (ins OptionalParameter<"::mlir::Type">:$precision,
                        DefaultValuedParameter<"bool", "false">:$precision_is_default,
                        DefaultValuedParameter<"bool", "true">:$fuse_attention,
                        DefaultValuedParameter<"bool", "true">:$fuse_qkv,
                        DefaultValuedParameter<"bool", "true">:$fuse_epilogue,
                        DefaultValuedParameter<"bool", "true">:$packed,
                        DefaultValuedParameter<"int64_t", "0">:$tile_rows,
                        DefaultValuedParameter<"int64_t", "0">:$tile_columns,
                        DefaultValuedParameter<"int64_t", "0">:$tile_depth,
                        DefaultValuedParameter<"int64_t", "0">:$recompute,
                        DefaultValuedParameter<"bool", "false">:$freeze,
                        DefaultValuedParameter<"Shard", "Shard::Replicate">:$shard,
                        OptionalParameter<"::mlir::DenseI64ArrayAttr">:$smoothing,
                        OptionalParameter<"::mlir::Type">:$residual,
                        DefaultValuedParameter<"bool", "false">:$approximate_gelu);
}

def Graph_LoraAttr : Graph_Attr<"Lora", "lora"> {
  let summary = "The low-rank adapter that a linear op is to get";
  let description = [{
    The op holds it as `graph.lora` until `apply-lora` builds the adapter.

    ```mlir
    #graph.lora<rank = 8, scale = 2.0 : f32, dropout = 0.1 : f32>
    ```
  }];
  let parameters = (ins "int64_t":$rank, "::mlir::FloatAttr":$scale, "::mlir::FloatAttr":$dropout);
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral attributeName = "graph.lora";
  }];
}

def Graph_Activation : I32EnumAttr<"Activation", "an activation function", [
    I32EnumAttrCase<"Gelu", 0, "gelu">,
    I32EnumAttrCase<"GeluTanh", 1, "gelu_tanh">,
    I32EnumAttrCase<"Relu", 2, "relu">,
    I32EnumAttrCase<"Silu", 3, "silu">,
    I32EnumAttrCase<"Tanh", 4, "tanh">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Reduction : I32EnumAttr<"Reduction", "how elements are reduced to one", [
    I32EnumAttrCase<"Sum", 0, "sum">,
    I32EnumAttrCase<"Max", 1, "max">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Pooling : I32EnumAttr<"Pooling", "how a sequence's rows are pooled into one", [
    I32EnumAttrCase<"Mean", 0, "mean">,
    I32EnumAttrCase<"MeanSqrtLength", 1, "mean_sqrt_length">,
    I32EnumAttrCase<"Max", 2, "max">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Penalty : I32EnumAttr<"Penalty", "an elementwise loss of a logit and its target", [
    I32EnumAttrCase<"Squared", 0, "squared">,
    I32EnumAttrCase<"Logistic", 1, "logistic">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Role : I32EnumAttr<"Role", "what a training state holds for its parameter", [
    I32EnumAttrCase<"Master", 0, "master">,
    I32EnumAttrCase<"Gradient", 1, "gradient">,
    I32EnumAttrCase<"FirstMoment", 2, "first_moment">,
    I32EnumAttrCase<"SecondMoment", 3, "second_moment">]> {
  let cppNamespace = "::kiln::graph";
}

// In the order of pef::EntryRole, which describes each.
def Graph_EntryRole : I32EnumAttr<"EntryRole", "what an entry point is for", [
    I32EnumAttrCase<"None", 0, "none">,
    I32EnumAttrCase<"Forward", 1, "forward">,
    I32EnumAttrCase<"Predict", 2, "predict">,
    I32EnumAttrCase<"Accumulate", 3, "accumulate">,
    I32EnumAttrCase<"Evaluate", 4, "evaluate">,
    I32EnumAttrCase<"Update", 5, "update">,
    I32EnumAttrCase<"Bind", 6, "bind">,
    I32EnumAttrCase<"FillCaches", 7, "fill_caches">,
    I32EnumAttrCase<"DecodeStep", 8, "decode_step">,
    I32EnumAttrCase<"SelfCheck", 9, "self_check">,
    I32EnumAttrCase<"RoundWeights", 10, "round_weights">,
    I32EnumAttrCase<"Autograd", 11, "autograd">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Differentiable : OpInterface<"Differentiable"> {
  let cppNamespace = "::kiln::graph";
  let description = [{
    An op with a gradient rule, which the `differentiate` pass applies.
  }];
  let methods = [
    InterfaceMethod<"Builds the operands' gradients from the result's. Unused ones are erased.",
                    "void", "differentiate", (ins "::kiln::graph::Backward &":$backward)>];
}

def Graph_Composite : OpInterface<"Composite"> {
  let cppNamespace = "::kiln::graph";
  let description = [{
    An op that is defined by its decomposition into primitives. It inherits their gradients,
    sharding rules and lowerings. If it overrides the gradient, the `decompose` pass leaves it whole,
    so it must then also state how it is sharded and whether it is row-wise.
  }];
  let methods = [
    InterfaceMethod<"Builds the op's results from simpler ops.", "::llvm::SmallVector<::mlir::Value>",
                    "decompose", (ins "::mlir::ImplicitLocOpBuilder &":$builder)>];
}

def Graph_Loss : OpInterface<"Loss"> {
  let cppNamespace = "::kiln::graph";
  let description = [{
    An op whose first result is a loss that training minimizes. Differentiation starts from it.
  }];
}

def Graph_Masked : OpInterface<"Masked"> {
  let cppNamespace = "::kiln::graph";
  let description = [{
    An op that reads other rows of the same sequence, and skips those that a mask hides. The
    `unpad` pass removes the mask together with the padding.
  }];
  let methods = [
    InterfaceMethod<"Returns the optional mask operand.", "::mlir::MutableOperandRange",
                    "getMaskMutable">,
    InterfaceMethod<"Returns false if the keys come from a table or a cache, and so need no mask.",
                    "bool", "readsOtherRows", (ins), [{}], [{ return true; }]>];
}

def Graph_RowWise : OpInterface<"RowWise"> {
  let cppNamespace = "::kiln::graph";
  let description = [{
    An op that computes each row of its result from the same row of its operands. The `prune-rows`
    pass may therefore run it on a subset of the rows.
  }];
  let methods = [InterfaceMethod<"Returns false for a form of the op that is not row-wise.", "bool",
                                 "isRowWise", (ins), [{}], [{ return true; }]>];
}

def Graph_Narrowable : OpInterface<"Narrowable"> {
  let cppNamespace = "::kiln::graph";
  let description = [{
    An op that follows the `precision` decision: `apply-precision` may round some of its operands
    to 16 bits. Its accumulators and results stay fp32.
  }];
  let methods = [
    InterfaceMethod<"Returns the operands that may be stored in 16 bits.",
                    "::llvm::MutableArrayRef<::mlir::OpOperand>", "getNarrowableOperands">];
}

def Graph_Shardable : OpInterface<"Shardable"> {
  let cppNamespace = "::kiln::graph";
  let description = [{
    An op that can be sharded over the tensor-parallel ranks. Each of its factors is one way to do
    so, and lists the dimensions of the operands and the result that are split together. An op
    without this interface is replicated on every rank.
  }];
  let methods = [
    InterfaceMethod<"Returns the factors along which the op can be sharded.",
                    "::llvm::SmallVector<::kiln::graph::Factor>", "getFactors">,
    InterfaceMethod<"Builds one rank's part of the op, and returns that rank's local results.",
                    "::llvm::SmallVector<::mlir::Value>", "partition",
                    (ins "::kiln::graph::Partition &":$builder), [{}],
                    [{ return builder.cloneLocally()->getResults(); }]>];
}

def Graph_Collective : OpInterface<"Collective"> {
  let cppNamespace = "::kiln::graph";
  let description = [{
    An op that all ranks along one axis of the mesh execute together. The runtime performs it, so
    it is never part of a dispatch.
  }];
  let methods = [InterfaceMethod<"Returns that axis.", "::kiln::graph::Axis", "getAxis">];
}

def Graph_Costed : OpInterface<"Costed"> {
  let cppNamespace = "::kiln::graph";
  let description = [{
    A compute-bound op. Its FLOP count is stored in the artifact, for profiles and predictions.
  }];
  let methods = [
    InterfaceMethod<"Returns the FLOP count when every row space is at its bound.",
                    "double", "getFlops">];
}

defvar Graph_HasGradient = DeclareOpInterfaceMethods<Graph_Differentiable>;
defvar Graph_HasDecomposition = DeclareOpInterfaceMethods<Graph_Composite>;
defvar Graph_HasFactors = DeclareOpInterfaceMethods<Graph_Shardable>;
// For an op that needs more than smaller shapes when it is sharded.
defvar Graph_HasPartition = DeclareOpInterfaceMethods<Graph_Shardable, ["partition"]>;

def Graph_HasRows : CPred<"::kiln::graph::getRows($_self) != nullptr">;

class Graph_RowsOf<list<Type> elements, list<int> ranks>
    : Type<And<[TensorRankOf<elements, ranks>.predicate, Graph_HasRows]>,
           TensorRankOf<elements, ranks>.summary # " with a row space",
           "::mlir::RankedTensorType">;

def Graph_Floats : RankedTensorOf<[F32]>;
def Graph_Stored : RankedTensorOf<[F32, BF16, F16]>;
def Graph_Matrix : TensorRankOf<[F32, BF16, F16], [2]>;
def Graph_Scalar : TensorRankOf<[F32], [0]>;
def Graph_Vector : TensorRankOf<[F32], [1]>;
def Graph_Rows : Graph_RowsOf<[F32], [2]>;
def Graph_StoredRows : Graph_RowsOf<[F32, BF16, F16], [2]>;
def Graph_RowIntegers : Graph_RowsOf<[I32], [1]>;
def Graph_Elements : RankedTensorOf<[F32, I32]>;
def Graph_Scores : Graph_RowsOf<[F32], [3]>;
// The bucket of each distance from a key to a query, with the distance zero in the middle.
def Graph_Buckets : TensorRankOf<[I32], [1]>;
// A first index and one past the last, such as those of each sequence's rows.
def Graph_Spans : Graph_RowsOf<[I32], [2]>;

#endif
