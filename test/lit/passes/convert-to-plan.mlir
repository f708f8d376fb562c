// RUN: kiln-opt %s --lower-to-linalg --form-dispatches=fuse-rows=false --convert-to-plan | FileCheck %s

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>

// Equal dispatches share a kernel, and another function gets its own.
// CHECK: plan.kernel @[[RELU:[a-z_0-9]+]]
// CHECK: plan.kernel @[[SILU:[a-z_0-9]+]]
// CHECK-NOT: plan.kernel
// CHECK: plan.alloc input "x"
// CHECK-COUNT-2: plan.launch @[[RELU]](
// CHECK-NEXT: %[[Y:.*]] = plan.alloc output "y"
// CHECK-NEXT: plan.launch @[[SILU]]({{.*}}) -> (%[[Y]])
graph.entry @forward {
  %x = graph.input "x" : !rows
  %0 = graph.activation relu %x : !rows
  %1 = graph.activation relu %0 : !rows
  %2 = graph.activation silu %1 : !rows
  graph.output "y", %2 : !rows
}
