// RUN: kiln-opt %s --decompose | FileCheck %s --check-prefixes=CHECK,KEPT
// RUN: kiln-opt %s --decompose=overrides | FileCheck %s --check-prefixes=CHECK,ALL

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!ids = tensor<?xi32, #tokens>
!weights = tensor<?xf32, #tokens>

// The primitives take the composite's decisions.
// CHECK-LABEL: @inherits_its_rules
// CHECK: %[[SQUARES:.*]] = graph.reduce sum %0 along 1 {{.*}}recompute = 1
// CHECK: %[[Y:.*]] = graph.elementwise %0, %[[SQUARES]] {{.*}}recompute = 1
// CHECK: graph.output "y", %[[Y]]
graph.entry @inherits_its_rules {
  %x = graph.input "x" : !rows
  %0 = graph.normalize %x epsilon 1.0e-12 {graph.decisions = #graph.decisions<recompute = 1>} : !rows
  graph.output "y", %0 : !rows
}

// CHECK-LABEL: @overrides_its_gradient
// KEPT: graph.activation gelu
// ALL: math.erf
// CHECK: graph.cross_entropy
graph.entry @overrides_its_gradient {
  %x = graph.input "x" : !rows
  %i = graph.input "labels" : !ids
  %w = graph.input "label_weights" : !weights
  %0 = graph.activation gelu %x : !rows
  %1:2 = graph.cross_entropy %0, %i, %w : (!rows, !ids, !weights) -> (tensor<f32>, tensor<f32>)
  graph.output "loss", %1#0 : tensor<f32>
}
