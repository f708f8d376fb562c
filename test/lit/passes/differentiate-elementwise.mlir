// RUN: kiln-opt %s --differentiate | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!half = tensor<?x4xf32, #tokens>
!ids = tensor<?xi32, #tokens>
!weights = tensor<?xf32, #tokens>

graph.parameter @table ["table"] : tensor<8x8xf32>
graph.parameter @scale ["scale"] : tensor<4xf32>

// The gradient of each factor reads only the other factor. A slice's gradient is padded, and that of
// a vector which was broadcast is summed over the rows.
// CHECK: %[[X:.*]] = graph.slice
// CHECK: graph.cross_entropy
// CHECK: %[[G:.*]] = graph.elementwise
// CHECK: %[[DX:.*]] = graph.elementwise %[[G]], %{{[0-9]*}} {graph.backward} : ({{.*}}, tensor<4xf32>)
// CHECK: graph.reduce sum %[[G]], %[[X]] along 0
// CHECK: graph.pad %[[DX]] at 4
graph.entry @accumulate role accumulate {
  %i = graph.input "ids" : !ids
  %lw = graph.input "label_weights" : !weights
  %t = graph.read @table : tensor<8x8xf32>
  %s = graph.read @scale : tensor<4xf32>
  %0 = graph.gather %t[%i] : (tensor<8x8xf32>, !ids) -> !rows
  %1 = graph.slice %0 from 4 : !rows to !half
  %2 = graph.elementwise %1, %s : (!half, tensor<4xf32>) -> !half {
  ^bb0(%x: f32, %w: f32):
    %product = arith.mulf %x, %w : f32
    graph.yield %product : f32
  }
  %3:2 = graph.cross_entropy %2, %i, %lw : (!half, !ids, !weights) -> (tensor<f32>, tensor<f32>)
  graph.output "loss", %3#0 : tensor<f32>
}
