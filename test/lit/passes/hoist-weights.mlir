// RUN: kiln-opt %s --hoist-weights | FileCheck %s

!w = tensor<8x8xf32>
!panels = tensor<8x8xf32, #kernel.panels<width = 16>>

// CHECK: graph.state @w.bound : tensor<8x8xf32, #kernel.panels<width = 16>>
graph.parameter @w ["w"] : !w

// The parameter is packed once, and the input on every call.
// CHECK-LABEL: graph.entry @forward
// CHECK-NEXT: %[[X:.*]] = graph.input
// CHECK-NEXT: kernel.pack %[[X]]
// CHECK-NEXT: %[[W:.*]] = graph.read @w.bound
// CHECK-NEXT: kernel.matmul %[[X]], %[[W]]
// CHECK-LABEL: graph.entry @bind
// CHECK-NEXT: graph.read @w :
// CHECK-NEXT: %[[PACKED:.*]] = kernel.pack
// CHECK-NEXT: graph.write @w.bound, %[[PACKED]]
graph.entry @forward {
  %x = graph.input "x" : !w
  %w = graph.read @w : !w
  %0 = kernel.pack %x : !w to !panels
  %1 = kernel.pack %w transposed : !w to !panels
  %2 = kernel.matmul %x, %1 : (!w, !panels) -> !w
  %3 = kernel.matmul %2, %0 : (!w, !panels) -> !w
  graph.output "y", %3 : !w
}
