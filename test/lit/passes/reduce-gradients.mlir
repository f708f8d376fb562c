// RUN: kiln-opt %s --reduce-gradients=bucket-bytes=64 | FileCheck %s
// RUN: sed 's/data = 2/tensor = 2/' %s | kiln-opt --reduce-gradients | FileCheck %s --check-prefix=ALONE

!g = tensor<8xf32>

// The first bucket leaves before the third gradient is made.
// CHECK: %[[C:.*]] = graph.zeros
// CHECK-NEXT: %[[B:.*]] = graph.zeros
// CHECK-NEXT: graph.all_reduce %[[C]], %[[B]] over data {skip_if_empty = #last_call}
// CHECK-NEXT: %[[A:.*]] = graph.zeros
// CHECK-NEXT: graph.all_reduce %[[A]] over data
// ALONE-NOT: all_reduce
module attributes {graph.mesh = #graph.mesh<data = 2>} {
  graph.state @a : !g
  graph.state @b : !g
  graph.state @c : !g
  graph.entry @accumulate role accumulate {
    %c = graph.zeros : !g
    %b = graph.zeros : !g
    %a = graph.zeros : !g
    graph.write @a, %a : !g
    graph.write @b, %b : !g
    graph.write @c, %c : !g
  }
}
