// RUN: kiln-opt %s --quantize-matmuls | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
#int8 = #graph.decisions<precision = i8>
!x = tensor<?x8xf32, #tokens>
!w = tensor<8x8xf32>

// Two products share the bytes of their input. The third was not decided to be int8.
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
