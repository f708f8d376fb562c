// RUN: kiln-opt %s --quantize-matmuls --split-input-file | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
#int8 = #graph.decisions<precision = i8>
!x = tensor<?x8xf32, #tokens>
!w = tensor<8x8xf32>

// Two int8 matmuls quantize their common input once. The third matmul stays fp32.
// CHECK: %[[X:.*]] = graph.input "x"
// CHECK: kernel.matmul %[[BYTES:[0-9]+]], {{.*}} (tensor<?x8xi8, #tokens>, tensor<8x8xi8>)
// CHECK: kernel.matmul %[[BYTES]], {{.*}} (tensor<?x8xi8, #tokens>, tensor<8x8xi8>)
// CHECK: kernel.matmul %[[X]], {{.*}} (tensor<?x8xf32, #tokens>, tensor<8x8xf32>)
graph.entry @forward {
  %x = graph.input "x" : !x
  %w = graph.input "w" : !w
  %0 = kernel.matmul %x, %w transposed {graph.decisions = #int8} : (!x, !w) -> !x
  %1 = kernel.matmul %x, %w transposed {graph.decisions = #int8} : (!x, !w) -> !x
  %2 = kernel.matmul %x, %w transposed : (!x, !w) -> !x
}

// -----

// For a microkernel with 16-bit accumulators, a row of twelve weights is measured as four sets.
// CHECK-LABEL: int8_form = u8s8_acc16
// CHECK: kernel.init : tensor<8x4xf32>
// CHECK-COUNT-4: tensor.extract
// CHECK: kernel.matmul {{.*}} unsigned_lhs
module attributes {kernel.target = #kernel.target<lanes = 8, tile_columns = 16, l2 = 524288 microkernels [
    <symbol = "bytes", element = i8, rows = 3, group = 4, int8_form = u8s8_acc16>]>} {
  graph.entry @forward {
    %x = graph.input "x" : tensor<2x12xf32>
    %w = graph.input "w" : tensor<8x12xf32>
    %0 = kernel.matmul %x, %w transposed {graph.decisions = #graph.decisions<precision = i8>}
        : (tensor<2x12xf32>, tensor<8x12xf32>) -> tensor<2x8xf32>
  }
}
