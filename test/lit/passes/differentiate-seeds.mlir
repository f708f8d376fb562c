// RUN: kiln-opt %s --differentiate | FileCheck %s
// RUN: kiln-opt %s --differentiate --lower-to-linalg --form-dispatches | FileCheck %s --check-prefix=HALVES

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>
!w = tensor<8x8xf32>
!b = tensor<8xf32>

// CHECK: graph.state @w.gradient
// CHECK-NOT: @bias.gradient
graph.parameter @w ["w"] : !w
graph.parameter @bias ["bias"] frozen : !b

// The seed's gradient reaches the weight and the watched input, and nothing passes the detached copy.
// CHECK: %[[DY:.*]] = graph.input "dy"
// CHECK: %[[DLINEAR:.*]] = graph.elementwise %[[DY]]
// CHECK: graph.matmul %[[DLINEAR]] transposed
// CHECK: %[[DX:.*]] = graph.matmul %[[DLINEAR]],
// CHECK-NOT: graph.add
// CHECK: %[[COPY:.*]] = graph.detach %[[DX]]
// CHECK: graph.output "dx", %[[COPY]]
// CHECK-NOT: graph.seed

// The activation's gradient could be an epilogue of the forward matmul, but its input comes later.
// HALVES: %[[DY:.*]] = graph.input "dy"
// HALVES-NOT: kernel.dispatch({{.*}}%[[DY]]{{[,)]}}
// HALVES: graph.output "y"
// HALVES: kernel.dispatch(%[[DY]],
graph.entry @autograd role autograd {
  %input = graph.input "x" : !rows
  %x = graph.watch %input as "dx" : !rows
  %w = graph.read @w : !w
  %bias = graph.read @bias : !b
  %constant = graph.detach %x : !rows
  %0 = graph.linear %x, %w, %bias : (!rows, !w, !b) -> !rows
  %1 = graph.activation relu %0 : !rows
  %y = graph.add %1, %constant : !rows
  graph.output "y", %y : !rows
  %dy = graph.input "dy" : !rows
  graph.seed %y, %dy : !rows
}
