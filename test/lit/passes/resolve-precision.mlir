// RUN: kiln-opt %s --resolve-precision="fast-bf16 layers=layer.0" --remarks-filter=decision -o %t 2> %t.remarks
// RUN: FileCheck %s < %t
// RUN: FileCheck %s --check-prefix=REPORT < %t.remarks

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>
!ids = tensor<?xi32, #graph.rows<"tokens", 64>>
!w = tensor<8x8xf32>
!b = tensor<8xf32>
#flag = #graph.decisions<precision = i8, precision_is_default = true>
#rule = #graph.decisions<precision = i8>

// A flag makes the layer int8. The head is int8 only where a rule asks, and a lookup never is.
// CHECK: graph.gather {{.*}}<precision = bf16>
// CHECK: graph.linear {{.*}}<precision = i8>
// CHECK: graph.linear {{.*}}<precision = bf16>
// CHECK: graph.linear {{.*}}<precision = i8>
// REPORT: [Passed] precision {{.*}}only linear ops are int8{{.*}}Value=bf16
// REPORT: [Passed] precision {{.*}}Value=int8
// REPORT: [Passed] precision {{.*}}only the layers are int8{{.*}}Value=bf16
// REPORT: [Passed] precision {{.*}}Value=int8
graph.entry @forward {
  %ids = graph.input "ids" : !ids
  %w = graph.input "w" : !w
  %b = graph.input "b" : !b
  %0 = graph.gather %w[%ids] {graph.decisions = #rule} : (!w, !ids) -> !rows loc("embeddings")
  %1 = graph.linear %0, %w, %b {graph.decisions = #flag} : (!rows, !w, !b) -> !rows loc("layer.0.dense")
  %2 = graph.linear %1, %w, %b {graph.decisions = #flag} : (!rows, !w, !b) -> !rows loc("pooler")
  %3 = graph.linear %2, %w, %b {graph.decisions = #rule} : (!rows, !w, !b) -> !rows loc("classifier")
}

// In training, a flag leaves the embeddings in fp32.
// CHECK-LABEL: @accumulate
// CHECK-NOT: precision
// REPORT: [Passed] precision {{.*}}embeddings are trained in fp32{{.*}}Value=fp32
graph.entry @accumulate role accumulate {
  %ids = graph.input "ids" : !ids
  %w = graph.input "w" : !w
  %0 = graph.gather %w[%ids] {graph.decisions = #graph.decisions<precision = bf16, precision_is_default = true>}
      : (!w, !ids) -> !rows
}
