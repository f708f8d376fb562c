// RUN: kiln-opt %s --quantize-matmuls | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
#int16 = #graph.decisions<precision = i16>
!x = tensor<?x8xf32, #tokens>
!w = tensor<8x8xf32>

// Two layers scale the rows of their common input once. A weight's gradient sums over the tokens,
// so it scales the columns instead.
// CHECK: kernel.matmul %[[ROWS:[0-9]+]], {{.*}} (tensor<?x8xi16, #tokens>, tensor<8x8xi16>)
// CHECK: kernel.matmul %[[ROWS]], {{.*}} (tensor<?x8xi16, #tokens>, tensor<8x8xi16>)
// CHECK: iterator_types = ["reduction", "parallel"]
// CHECK: kernel.matmul %[[COLUMNS:[0-9]+]] transposed, %[[COLUMNS]] {{.*}}xi16
// CHECK: kernel.matmul {{.*}} (tensor<?x8xf32, #tokens>, tensor<8x8xf32>)
graph.entry @forward {
  %x = graph.input "x" : !x
  %w = graph.input "w" : !w
  %0 = kernel.matmul %x, %w transposed {graph.decisions = #int16} : (!x, !w) -> !x
  %1 = kernel.matmul %x, %w transposed {graph.decisions = #int16} : (!x, !w) -> !x
  %2 = kernel.matmul %x transposed, %x {graph.decisions = #int16} : (!x, !x) -> !w
  %3 = kernel.matmul %x, %w transposed : (!x, !w) -> !x
}
