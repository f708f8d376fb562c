// RUN: kiln-opt %s --lower-to-linalg --fold-epilogues --form-dispatches=folded-only | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!narrow = tensor<?x8xbf16, #tokens>
!w = tensor<8x8xbf16>
!b = tensor<8xf32>

// The library adds the bias and rounds, so it needs the bias in 16 bits.
// CHECK-LABEL: @projection
// CHECK: kernel.dispatch({{.*}}) : (tensor<8xf32>) -> tensor<8xbf16>
// CHECK: kernel.matmul
// CHECK-NOT: kernel.dispatch
// CHECK: graph.output
graph.entry @projection {
  %x = graph.input "x" : !narrow
  %w = graph.input "w" : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b : (!narrow, !w, !b) -> !rows
  %1 = graph.cast %0 : !rows to !narrow
  graph.output "y", %1 : !narrow
}

// The matmul's result is stored in 16 bits. The bias, the residual and the norm are one launch.
// CHECK-LABEL: @before_a_norm
// CHECK: kernel.dispatch({{.*}}) : (tensor<?x8xbf16, #tokens>, tensor<8x8xbf16>) -> tensor<?x8xbf16
// CHECK: kernel.dispatch
// CHECK-NOT: kernel.dispatch
// CHECK: graph.output
graph.entry @before_a_norm {
  %x = graph.input "x" : !narrow
  %r = graph.input "r" : !rows
  %w = graph.input "w" : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b : (!narrow, !w, !b) -> !rows
  %1 = graph.add %0, %r : !rows
  %2 = graph.layer_norm %1, %b, %b epsilon 1.0e-12 : !rows, !b
  graph.output "y", %2 : !rows
}

// An output is not rounded.
// CHECK-LABEL: @logits
// CHECK-NOT: arith.truncf
graph.entry @logits {
  %x = graph.input "x" : !narrow
  %w = graph.input "w" : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b : (!narrow, !w, !b) -> !rows
  graph.output "y", %0 : !rows
}

// The bias of a single column has a launch of its own.
// CHECK-LABEL: @one_column
// CHECK: kernel.matmul
// CHECK-NEXT: kernel.yield
// CHECK: kernel.dispatch
// CHECK: arith.addf
graph.entry @one_column {
  %x = graph.input "x" : !rows
  %w = graph.input "w" : tensor<1x8xf32>
  %b = graph.input "b" : tensor<1xf32>
  %0 = graph.linear %x, %w, %b : (!rows, tensor<1x8xf32>, tensor<1xf32>) -> tensor<?x1xf32, #tokens>
  graph.output "y", %0 : tensor<?x1xf32, #tokens>
}

// A matmul's result is also stored in 16 bits for an op that picks its elements.
// CHECK-LABEL: @gated
// CHECK: kernel.dispatch({{.*}}) -> tensor<?x8xbf16
// CHECK: tensor.extract {{.*}} : tensor<?x8xbf16
graph.entry @gated {
  %x = graph.input "x" : !narrow
  %w = graph.input "w" : !w
  %0 = graph.matmul %x, %w : (!narrow, !w) -> !rows
  %1 = graph.slice %0 from 4 : !rows to tensor<?x4xf32, #tokens>
  %2 = graph.activation gelu %1 : tensor<?x4xf32, #tokens>
  graph.output "y", %2 : tensor<?x4xf32, #tokens>
}

// It is not if they are an output.
// CHECK-LABEL: @sliced_logits
// CHECK-NOT: arith.truncf
graph.entry @sliced_logits {
  %x = graph.input "x" : !narrow
  %w = graph.input "w" : !w
  %0 = graph.matmul %x, %w : (!narrow, !w) -> !rows
  %1 = graph.slice %0 from 4 : !rows to tensor<?x4xf32, #tokens>
  graph.output "y", %1 : tensor<?x4xf32, #tokens>
}
