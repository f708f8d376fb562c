// RUN: kiln-opt %s --lower-to-linalg --form-dispatches="folded-only fuse-column-sums" | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!wide = tensor<?x9000xf32, #tokens>

// The sum and its accumulation join the launch that computes the rows, which are never stored.
// CHECK-LABEL: @fused
// CHECK: kernel.dispatch({{.*}}) -> tensor<8xf32>
// CHECK-NOT: kernel.dispatch
graph.entry @fused {
  %x = graph.input "x" : !rows
  %old = graph.input "old" : tensor<8xf32>
  %0 = graph.add %x, %x : !rows
  %1 = graph.reduce sum %0 along 0 : (!rows) -> tensor<8xf32> {
  ^bb0(%element: f32):
    graph.yield %element : f32
  }
  %2 = graph.accumulate %old, %1 : tensor<8xf32>
  graph.output "y", %2 : tensor<8xf32>
}

// An op that reads the sum for each row has to wait for all rows.
// CHECK-LABEL: @read_by_rows
// CHECK-COUNT-2: kernel.dispatch
// CHECK-NOT: kernel.dispatch
graph.entry @read_by_rows {
  %x = graph.input "x" : !rows
  %0 = graph.add %x, %x : !rows
  %1 = graph.reduce sum %0 along 0 : (!rows) -> tensor<8xf32> {
  ^bb0(%element: f32):
    graph.yield %element : f32
  }
  %2 = graph.layer_norm %0, %1, %1 epsilon 1.0e-12 : !rows, tensor<8xf32>
  graph.output "y", %2 : !rows
}

// CHECK-LABEL: @too_wide
// CHECK-COUNT-2: kernel.dispatch
graph.entry @too_wide {
  %x = graph.input "x" : !wide
  %0 = graph.add %x, %x : !wide
  %1 = graph.reduce sum %0 along 0 : (!wide) -> tensor<9000xf32> {
  ^bb0(%element: f32):
    graph.yield %element : f32
  }
  graph.output "y", %1 : tensor<9000xf32>
}
