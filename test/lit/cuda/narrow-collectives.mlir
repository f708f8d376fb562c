// RUN: kiln-opt %s --lower-to-linalg --narrow-collectives | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!narrow = tensor<?x8xbf16, #tokens>
!half = tensor<?x4xf32, #tokens>
!w = tensor<8x8xbf16>
!b = tensor<8xf32>

// CHECK-LABEL: @activations
// CHECK: graph.all_reduce {{.*}} to tensor<?x8xbf16
// CHECK: graph.reduce_scatter {{.*}} to tensor<?x4xbf16
// CHECK: graph.all_gather {{.*}} to tensor<?x8xbf16
graph.entry @activations {
  %x = graph.input "x" : !narrow
  %w = graph.input "w" : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b : (!narrow, !w, !b) -> !rows
  %1 = graph.all_reduce %0 over tensor : !rows to !rows
  %2 = graph.cast %1 : !rows to !narrow
  %3 = graph.matmul %2, %w : (!narrow, !w) -> !rows
  %4 = graph.reduce_scatter %3 over tensor along 1 : !rows to !half
  %5 = graph.activation gelu %4 : !half
  %6 = graph.all_gather %5 over tensor along 1 : !half to !rows
  %7 = graph.cast %6 : !rows to !narrow
}

// An output, a weight's gradient and the result of an fp32 matmul are not rounded.
// CHECK-LABEL: @exact
// CHECK-NOT: arith.truncf
graph.entry @exact {
  %x = graph.input "x" : !narrow
  %w = graph.input "w" : !w
  %0 = graph.matmul %x, %w : (!narrow, !w) -> !rows
  %1 = graph.all_reduce %0 over tensor : !rows to !rows
  graph.output "y", %1 : !rows
  %2 = graph.matmul %x transposed, %x : (!narrow, !narrow) -> tensor<8x8xf32>
  %3 = graph.all_reduce %2 over data : tensor<8x8xf32> to tensor<8x8xf32>
  %4 = graph.matmul %1, %3 : (!rows, tensor<8x8xf32>) -> !rows
  %5 = graph.all_reduce %4 over tensor : !rows to !rows
  %6 = graph.activation gelu %5 : !rows
}
