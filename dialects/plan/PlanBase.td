// The plan dialect with its type.
#ifndef KILN_PLAN_BASE
#define KILN_PLAN_BASE

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::kiln::plan";
  let summary = "A model as buffers and launches";
  let description = [{
    Says where every tensor lies and in which order kernels run. Each op is one table of the
    artifact's schema, so nothing is left for the runtime to decide.
  }];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Plan_BufferType : TypeDef<Plan_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "Memory for a tensor with its row space at its bound";
  let parameters = (ins "::mlir::RankedTensorType":$tensor);
  let assemblyFormat = "`<` $tensor `>`";
}

def Plan_Storage : I32EnumAttr<"Storage", "where a global lies", [
    I32EnumAttrCase<"Checkpoint", 0, "checkpoint">,
    I32EnumAttrCase<"Weights", 1, "weights">,
    I32EnumAttrCase<"State", 2, "state">]> {
  let cppNamespace = "::kiln::plan";
}

def Plan_CollectiveKind : I32EnumAttr<"CollectiveKind", "what the ranks exchange", [
    I32EnumAttrCase<"AllReduce", 0, "all_reduce">,
    I32EnumAttrCase<"AllGather", 1, "all_gather">,
    I32EnumAttrCase<"ReduceScatter", 2, "reduce_scatter">]> {
  let cppNamespace = "::kiln::plan";
}

#endif
