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
    Says where every tensor is stored and in which order the kernels run. Each op corresponds to one
    table of the artifact's schema, so the runtime has nothing left to decide or to allocate.

    The plan is a dialect, and not just the input of the artifact's writer, so that it can be
    printed, tested with lit and verified. The verifier shares no code with the memory planner.
  }];
  let dependentDialects = ["::kiln::kernel::KernelDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Plan_BufferType : TypeDef<Plan_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "memory for a tensor";
  let description = [{
    The buffer is large enough for the tensor in its layout, with its row space at its bound.

    ```mlir
    !plan.buffer<tensor<?x768xf32, #tokens>>
    ```
  }];
  let parameters = (ins "::mlir::RankedTensorType":$tensor);
  let assemblyFormat = "`<` $tensor `>`";
}

def Plan_Storage : I32EnumAttr<"Storage", "where a global is stored", [
    I32EnumAttrCase<"Checkpoint", 0, "checkpoint">,
    I32EnumAttrCase<"Weights", 1, "weights">,
    I32EnumAttrCase<"State", 2, "state">]> {
  let cppNamespace = "::kiln::plan";
}

def Plan_CollectiveKind : I32EnumAttr<"CollectiveKind", "the kind of a collective operation", [
    I32EnumAttrCase<"AllReduce", 0, "all_reduce">,
    I32EnumAttrCase<"AllGather", 1, "all_gather">,
    I32EnumAttrCase<"ReduceScatter", 2, "reduce_scatter">]> {
  let cppNamespace = "::kiln::plan";
}

#endif
