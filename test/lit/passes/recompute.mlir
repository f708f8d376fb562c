// RUN: kiln-opt %s --recompute | FileCheck %s

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>
#first = #graph.decisions<recompute = 1>
#second = #graph.decisions<recompute = 2>

// The relu is computed again. The gelu is the next group's input, so it is kept. The two
// sums stand for the gradients that read them.
// CHECK: %[[X:.*]] = graph.input
// CHECK: %[[KEPT:.*]] = graph.activation gelu
// CHECK: %[[G:.*]] = graph.add %{{.*}}, %[[KEPT]] {graph.backward}
// CHECK-NEXT: %[[AGAIN:.*]] = graph.activation relu %[[X]]
// CHECK-NEXT: graph.add %[[G]], %[[AGAIN]] {graph.backward}
graph.entry @accumulate role accumulate {
  %x = graph.input "x" : !rows
  %0 = graph.activation relu %x {graph.decisions = #first} : !rows
  %1 = graph.activation gelu %0 {graph.decisions = #first} : !rows
  %2 = graph.activation silu %1 {graph.decisions = #second} : !rows
  %3 = graph.add %x, %1 {graph.backward} : !rows
  %4 = graph.add %3, %0 {graph.backward} : !rows
}
