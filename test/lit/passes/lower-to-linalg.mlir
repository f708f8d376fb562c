// RUN: kiln-opt %s --lower-to-linalg | FileCheck %s

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>
!w = tensor<8x8xf32>
!b = tensor<8xf32>

// CHECK-LABEL: @linear
// CHECK: %[[MATMUL:.*]] = kernel.matmul %0, %1 transposed
// CHECK: linalg.generic {{.*}} ins(%[[MATMUL]], %2 : {{.*}} {graph.label = "dense:linear"}
// CHECK: arith.addf
graph.entry @linear {
  %x = graph.input "x" : !rows
  %w = graph.input "w" : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b {graph.label = "dense:linear"} : (!rows, !w, !b) -> !rows
}

// The variance is of centred values.
// CHECK-LABEL: @norm
// CHECK-COUNT-2: iterator_types = ["parallel", "reduction"]
// CHECK: %[[CENTRED:.*]] = arith.subf
// CHECK-NEXT: arith.mulf %[[CENTRED]], %[[CENTRED]]
graph.entry @norm {
  %x = graph.input "x" : !rows
  %b = graph.input "b" : !b
  %0 = graph.layer_norm %x, %b, %b epsilon 1.0e-12 : !rows, !b
}

// CHECK-LABEL: @gelu
// CHECK: math.erf
// CHECK: linalg.generic
// CHECK-NOT: math.erf
// CHECK: math.exp
graph.entry @gelu {
  %x = graph.input "x" : !rows
  %0 = graph.activation gelu %x : !rows
  %1 = graph.activation gelu_tanh %x : !rows
}
