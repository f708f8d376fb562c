// RUN: kiln-opt %s --lower-to-linalg --form-dispatches | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!ids = tensor<?xi32, #tokens>
!w = tensor<8x8xf32>
!b = tensor<8xf32>

// The bias and the residual join the matmul. The norm needs whole rows, so it does not.
// CHECK-LABEL: @epilogue
// CHECK: kernel.dispatch
// CHECK: kernel.matmul
// CHECK-COUNT-2: linalg.generic {{.*}} ["parallel", "parallel"]
// CHECK: kernel.yield
// CHECK: kernel.dispatch
// CHECK-NOT: kernel.dispatch
// CHECK: graph.output
graph.entry @epilogue {
  %x = graph.input "x" : !rows
  %w = graph.input "w" : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b : (!rows, !w, !b) -> !rows
  %1 = graph.add %0, %x : !rows
  %2 = graph.layer_norm %1, %b, %b epsilon 1.0e-12 : !rows, !b
  graph.output "y", %2 : !rows
}

// A look-up reads other rows than its own, so it waits for the launch that makes its table.
// CHECK-LABEL: @other_rows
// CHECK-COUNT-2: kernel.dispatch
graph.entry @other_rows {
  %x = graph.input "x" : !rows
  %i = graph.input "i" : !ids
  %0 = graph.activation relu %x : !rows
  %1 = graph.gather %0[%i] : (!rows, !ids) -> !rows
  graph.output "y", %1 : !rows
}

// A matmul gathers the taps of a convolution itself, so they never reach memory.
// CHECK-LABEL: @prologue
// CHECK: kernel.dispatch
// CHECK: kernel.dispatch
// CHECK: linalg.generic {{.*}} outs({{.*}} : tensor<?x16xf32, #tokens>)
// CHECK-NOT: kernel.dispatch
// CHECK: kernel.matmul
graph.entry @prologue {
  %x = graph.input "x" : !rows
  %w = graph.input "w" : tensor<64x2xf32>
  %b = graph.input "b" : !b
  %0 = graph.conv %x, %w, %b stride 2 padding 0 groups 1 : (!rows, tensor<64x2xf32>, !b) -> !rows
  graph.output "y", %0 : !rows
}
