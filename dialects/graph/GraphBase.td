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
    Says what is computed and nothing about how. An activation is a tensor whose first dimension
    is a row space, so the same ops serve a padded batch and a ragged one. Each op's location is
    its module path, which decisions, errors and profiles all use.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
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
    All tensors of one space have the same number of rows, which is known at run time and is at
    most `bound`. A window has the rows of the space of its name from `first` on, as many as exist
    and fit its own bound.
  }];
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$bound,
                        DefaultValuedParameter<"int64_t", "-1">:$first);
  let builders = [AttrBuilder<(ins "::llvm::StringRef":$name, "int64_t":$bound), [{
    return $_get($_ctxt, name, bound, -1);
  }]>];
  let assemblyFormat = "`<` $name `,` $bound (`from` $first^)? `>`";
  let extraClassDeclaration = [{
    bool isWindow() const { return getFirst() >= 0; }
  }];
}

def Graph_HeadsAttr : Graph_Attr<"Heads", "heads"> {
  let summary = "The geometry of an attention: `count` heads of `size` over at most `length` keys";
  let parameters = (ins "int64_t":$count, "int64_t":$size, "int64_t":$length,
                        DefaultValuedParameter<"bool", "false">:$causal);
  let extraClassDeclaration = [{
    int64_t getWidth() const { return getCount() * getSize(); }
  }];
}

def Graph_MeshAttr : Graph_Attr<"Mesh", "mesh"> {
  let summary = "The ranks that share each layer, and each batch. The module holds it as `graph.mesh`";
  let parameters = (ins DefaultValuedParameter<"int64_t", "1">:$tensor,
                        DefaultValuedParameter<"int64_t", "1">:$data,
                        DefaultValuedParameter<"bool", "false">:$shard_optimizer);
}

def Graph_Axis : I32EnumAttr<"Axis", "an axis of the mesh", [
    I32EnumAttrCase<"Tensor", 0, "tensor">,
    I32EnumAttrCase<"Data", 1, "data">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Shard : I32EnumAttr<"Shard", "how the tensor ranks divide an op's weight", [
    I32EnumAttrCase<"Replicate", 0, "replicate">,
    I32EnumAttrCase<"Column", 1, "column">,
    I32EnumAttrCase<"Row", 2, "row">,
    I32EnumAttrCase<"Vocab", 3, "vocab">,
    I32EnumAttrCase<"Free", 4, "free">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_DecisionsAttr : Graph_Attr<"Decisions", "decisions"> {
  let summary = "What the user's flags and decision files chose for one op";
  let description = [{
    `precision` is absent for fp32. A tile size of zero leaves the choice to the target. Ops with
    the same `recompute`, unless it is zero, are recomputed together from their common inputs. A
    `shard` that is free is left to propagation. `smoothing` lists pairs of an input channel and a
    factor.
  }];
  let parameters = (ins OptionalParameter<"::mlir::Type">:$precision,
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
                        OptionalParameter<"::mlir::DenseI64ArrayAttr">:$smoothing);
}

def Graph_Activation : I32EnumAttr<"Activation", "an activation function", [
    I32EnumAttrCase<"Gelu", 0, "gelu">,
    I32EnumAttrCase<"GeluTanh", 1, "gelu_tanh">,
    I32EnumAttrCase<"Relu", 2, "relu">,
    I32EnumAttrCase<"Silu", 3, "silu">,
    I32EnumAttrCase<"Tanh", 4, "tanh">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Pooling : I32EnumAttr<"Pooling", "how a sequence's rows become one", [
    I32EnumAttrCase<"Mean", 0, "mean">,
    I32EnumAttrCase<"MeanSqrtLength", 1, "mean_sqrt_length">,
    I32EnumAttrCase<"Max", 2, "max">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Penalty : I32EnumAttr<"Penalty", "what a logit costs, given its target", [
    I32EnumAttrCase<"Squared", 0, "squared">,
    I32EnumAttrCase<"Logistic", 1, "logistic">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Role : I32EnumAttr<"Role", "what a state is to a parameter in training", [
    I32EnumAttrCase<"Master", 0, "master">,
    I32EnumAttrCase<"Gradient", 1, "gradient">,
    I32EnumAttrCase<"FirstMoment", 2, "first_moment">,
    I32EnumAttrCase<"SecondMoment", 3, "second_moment">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_EntryRole : I32EnumAttr<"EntryRole", "what an entry point is for", [
    I32EnumAttrCase<"Forward", 0, "forward">,
    I32EnumAttrCase<"Accumulate", 1, "accumulate">,
    I32EnumAttrCase<"Update", 2, "update">,
    I32EnumAttrCase<"Bind", 3, "bind">,
    I32EnumAttrCase<"SelfCheck", 4, "self_check">]> {
  let cppNamespace = "::kiln::graph";
}

def Graph_Differentiable : OpInterface<"Differentiable"> {
  let cppNamespace = "::kiln::graph";
  let description = "An op with a gradient rule.";
  let methods = [
    InterfaceMethod<"Builds the operands' gradients from the result's. Unneeded ones are erased.",
                    "void", "differentiate", (ins "::kiln::graph::Backward &":$backward)>];
}

def Graph_Loss : OpInterface<"Loss"> {
  let cppNamespace = "::kiln::graph";
  let description = "An op whose first result is what training lowers. Differentiation starts here.";
}

def Graph_Masked : OpInterface<"Masked"> {
  let cppNamespace = "::kiln::graph";
  let description = "An op that looks at other rows of a sequence, and skips those that a mask hides.";
  let methods = [InterfaceMethod<"The optional mask.", "::mlir::MutableOperandRange",
                                 "getMaskMutable">];
}

def Graph_RowWise : OpInterface<"RowWise"> {
  let cppNamespace = "::kiln::graph";
  let description = "An op that computes each row from the same row of its operands alone.";
}

def Graph_Narrowable : OpInterface<"Narrowable"> {
  let cppNamespace = "::kiln::graph";
  let description = "An op that follows the `precision` decision. Its sums and results stay fp32.";
  let methods = [
    InterfaceMethod<"The operands that may be stored in 16 bits.",
                    "::llvm::MutableArrayRef<::mlir::OpOperand>", "getNarrowableOperands">];
}

def Graph_Shardable : OpInterface<"Shardable"> {
  let cppNamespace = "::kiln::graph";
  let description = "An op whose work the tensor ranks can share. Any other runs whole on each.";
  let methods = [
    InterfaceMethod<"The ways of sharing it.", "::llvm::SmallVector<::kiln::graph::Factor>",
                    "getFactors">,
    InterfaceMethod<"Builds one rank's part, and returns what that rank has of the results.",
                    "::llvm::SmallVector<::mlir::Value>", "partition",
                    (ins "::kiln::graph::Partition &":$builder), [{}],
                    [{ return builder.cloneLocally()->getResults(); }]>];
}

def Graph_Collective : OpInterface<"Collective"> {
  let cppNamespace = "::kiln::graph";
  let description = "An op that all the ranks along an axis run together. It is in no dispatch.";
  let methods = [InterfaceMethod<"That axis.", "::kiln::graph::Axis", "getAxis">];
}

def Graph_Costed : OpInterface<"Costed"> {
  let cppNamespace = "::kiln::graph";
  let description = "An op whose arithmetic outweighs its memory traffic.";
  let methods = [
    InterfaceMethod<"Floating-point operations with every row space at its bound.",
                    "double", "getFlops">];
}

defvar Graph_HasGradient = DeclareOpInterfaceMethods<Graph_Differentiable>;
defvar Graph_HasFactors = DeclareOpInterfaceMethods<Graph_Shardable>;
// For an op that changes more than its shapes when it is shared.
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
def Graph_Scores : Graph_RowsOf<[F32], [3]>;
// Each sequence's first row and one past its last.
def Graph_Spans : Graph_RowsOf<[I32], [2]>;

#endif
