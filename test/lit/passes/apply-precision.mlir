// RUN: kiln-opt %s --apply-precision | FileCheck %s

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>
!w = tensor<8x8xf32>
!b = tensor<8xf32>
#bf16 = #graph.decisions<precision = bf16>

// The input is rounded once for both of its bf16 users. The bias and the third op stay fp32.
// CHECK: %[[X:.*]] = graph.input "x"
// CHECK-NEXT: %[[NARROW:.*]] = graph.cast %[[X]] : {{.*}} to tensor<?x8xbf16, #tokens>
// CHECK-COUNT-2: graph.linear %[[NARROW]], {{.*}} tensor<8x8xbf16>, tensor<8xf32>) -> tensor<?x8xf32
// CHECK-NEXT: graph.linear %[[X]], {{.*}} tensor<8x8xf32>
graph.entry @forward {
  %x = graph.input "x" : !rows
  %w = graph.input "w" : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b {graph.decisions = #bf16} : (!rows, !w, !b) -> !rows
  %1 = graph.linear %x, %w, %b {graph.decisions = #bf16} : (!rows, !w, !b) -> !rows
  %2 = graph.linear %x, %w, %b : (!rows, !w, !b) -> !rows
}
