// RUN: kiln-opt %s --apply-lora | FileCheck %s

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>
!w = tensor<8x8xf32>
!b = tensor<8xf32>
#lora = #graph.lora<rank = 2, scale = 4.0 : f32, dropout = 0.1 : f32>

// Both entry points share one pair of factors.
// CHECK: graph.parameter @query.lora_B.weight {{.*}} : tensor<8x2xf32>
// CHECK-NEXT: graph.parameter @query.lora_A.weight {{.*}} : tensor<2x8xf32>
// CHECK-NEXT: graph.parameter @query.weight
graph.parameter @query.weight ["query.weight"] frozen constant : !w

// CHECK-LABEL: graph.entry @accumulate
// CHECK: %[[DROPPED:.*]] = graph.dropout
// CHECK: graph.linear %[[DROPPED]], {{.*}} -> tensor<?x2xf32, #tokens>
// CHECK: 4.000000e+00
// CHECK: %[[UPDATE:.*]] = graph.linear {{.*}} -> tensor<?x8xf32, #tokens>
// CHECK-NEXT: %[[BASE:.*]] = graph.linear
// CHECK-NEXT: %[[SUM:.*]] = graph.add %[[BASE]], %[[UPDATE]]
// A linear op without the attribute is left alone.
// CHECK-NEXT: %[[PLAIN:.*]] = graph.linear %[[SUM]]
// CHECK-NEXT: graph.output "out", %[[PLAIN]]
graph.entry @accumulate role accumulate {
  %x = graph.input "x" : !rows
  %w = graph.read @query.weight : !w
  %b = graph.zeros : !b
  %0 = graph.linear %x, %w, %b {graph.lora = #lora} : (!rows, !w, !b) -> !rows loc("query")
  %1 = graph.linear %0, %w, %b : (!rows, !w, !b) -> !rows loc("other")
  graph.output "out", %1 : !rows
}

// CHECK-LABEL: graph.entry @forward
// CHECK-NOT: graph.dropout
// CHECK: graph.add
graph.entry @forward {
  %x = graph.input "x" : !rows
  %w = graph.read @query.weight : !w
  %b = graph.zeros : !b
  %0 = graph.linear %x, %w, %b {graph.lora = #lora} : (!rows, !w, !b) -> !rows loc("query")
  graph.output "out", %0 : !rows
}
