// RUN: kiln-opt %s --split-input-file --hoist-weights | FileCheck %s

!w = tensor<4x8xf32>
!fixed = tensor<?x8xf32, #graph.rows<"distances", 4 fixed = true>>
!broadcast = tensor<?x4x8xf32, #graph.rows<"tokens", 64>>

// The number of fixed rows is known in advance, and the number of tokens is not.
// CHECK-LABEL: graph.entry @on_a_cpu
// CHECK-NOT: graph.reshape
// CHECK: graph.elementwise
// CHECK-LABEL: graph.entry @bind
// CHECK-NOT: graph.elementwise
// CHECK: %[[ROWS:.*]] = graph.reshape
// CHECK-NEXT: graph.write @{{.*}}, %[[ROWS]]
// CHECK-NOT: graph.elementwise
module attributes {kernel.target = #kernel.target<lanes = 8, tile_columns = 16, l2 = 524288
    microkernels [<symbol = "tile", element = f32, rows = 6>]>} {
  graph.parameter @w ["w"] : !w
  graph.entry @on_a_cpu {
    %w = graph.read @w : !w
    %0 = graph.reshape %w : !w to !fixed
    %1 = graph.elementwise %w : (!w) -> !broadcast {
    ^bb0(%element: f32):
      graph.yield %element : f32
    }
    graph.output "rows", %0 : !fixed
    graph.output "broadcast", %1 : !broadcast
  }
}

// -----

!w = tensor<4x8xf32>
!fixed = tensor<?x8xf32, #graph.rows<"distances", 4 fixed = true>>

// CHECK-LABEL: graph.entry @on_a_gpu
// CHECK-NEXT: graph.read
// CHECK-NEXT: graph.reshape
graph.parameter @w ["w"] : !w
graph.entry @on_a_gpu {
  %w = graph.read @w : !w
  %0 = graph.reshape %w : !w to !fixed
  graph.output "rows", %0 : !fixed
}
