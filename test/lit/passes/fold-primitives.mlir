// RUN: kiln-opt %s --decompose | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!wide = tensor<?x16xf32, #tokens>
!heads = tensor<?x2x4xf32, #tokens>
!swapped = tensor<?x4x2xf32, #tokens>

// CHECK-LABEL: @inverses
// CHECK-NEXT: %[[X:.*]] = graph.input "x"
// CHECK-NOT: graph.{{reshape|transpose|pad|slice|concat|elementwise}}
// CHECK: graph.output "y", %[[X]]
graph.entry @inverses {
  %x = graph.input "x" : !rows
  %other = graph.input "other" : !rows
  %0 = graph.reshape %x : !rows to !heads
  %1 = graph.transpose %0 [0, 2, 1] : !heads to !swapped
  %2 = graph.transpose %1 [0, 2, 1] : !swapped to !heads
  %3 = graph.reshape %2 : !heads to !rows
  %4 = graph.pad %3 at 3 : !rows to !wide
  %5 = graph.slice %4 from 3 : !wide to !rows
  %6 = graph.concat %other, %5 : (!rows, !rows) -> !wide
  %7 = graph.slice %6 from 8 : !wide to !rows
  %8 = graph.elementwise %other, %7 : (!rows, !rows) -> !rows {
  ^bb0(%unused: f32, %element: f32):
    graph.yield %element : f32
  }
  graph.output "y", %8 : !rows
}

// CHECK-LABEL: @two_reshapes
// CHECK-NEXT: graph.input
// CHECK-NEXT: graph.reshape %0 : {{.*}} to tensor<?x4x2xf32
// CHECK-NEXT: graph.output
graph.entry @two_reshapes {
  %x = graph.input "x" : !rows
  %0 = graph.reshape %x : !rows to !heads
  %1 = graph.reshape %0 : !heads to !swapped
  graph.output "y", %1 : !swapped
}

// A broadcast changes the shape, and neither slice has the columns that were put in.
// CHECK-LABEL: @not_inverses
// CHECK: graph.elementwise
// CHECK: graph.pad
// CHECK-NEXT: graph.slice
// CHECK-NEXT: graph.concat
// CHECK-NEXT: graph.slice
graph.entry @not_inverses {
  %v = graph.input "v" : tensor<8xf32>
  %0 = graph.elementwise %v : (tensor<8xf32>) -> !rows {
  ^bb0(%element: f32):
    graph.yield %element : f32
  }
  %1 = graph.pad %0 at 3 : !rows to !wide
  %2 = graph.slice %1 from 4 : !wide to !rows
  %3 = graph.concat %2, %2 : (!rows, !rows) -> !wide
  %4 = graph.slice %3 from 4 : !wide to !rows
  graph.output "y", %4 : !rows
}
