// RUN: kiln-opt %s --differentiate --simplify-collectives | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!w = tensor<8x8xf32>
!b = tensor<8xf32>

// The input's gradient is on its way while the weight's is made.
// CHECK: %[[OF_INPUT:.*]] = graph.matmul %{{[0-9]+}}, %
// CHECK-NEXT: graph.all_reduce %[[OF_INPUT]]
// CHECK: graph.matmul %{{[0-9]+}} transposed
module attributes {graph.mesh = #graph.mesh<tensor = 2>} {
  graph.parameter @w ["w"] : !w
  graph.parameter @b ["b"] : !b
  graph.entry @accumulate role accumulate {
    %x = graph.input "x" : !rows
    %labels = graph.input "labels" : tensor<?xi32, #tokens>
    %weights = graph.input "weights" : tensor<?xf32, #tokens>
    %w = graph.read @w : !w
    %b = graph.read @b : !b
    %normed = graph.layer_norm %x, %b, %b epsilon 1.0e-12 : !rows, !b
    %shared = graph.fan_out %normed : !rows
    %y = graph.linear %shared, %w, %b : (!rows, !w, !b) -> !rows
    %loss:2 = graph.cross_entropy %y, %labels, %weights
        : (!rows, tensor<?xi32, #tokens>, tensor<?xf32, #tokens>) -> (tensor<f32>, tensor<f32>)
    graph.output "loss", %loss#0 : tensor<f32>
  }
}
