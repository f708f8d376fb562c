// RUN: kiln-opt %s --simplify-collectives | FileCheck %s
// A sum that is also wanted whole stays an all_reduce.
// RUN: sed 's/"other", %%x/"other", %%sum/' %s | kiln-opt --simplify-collectives | FileCheck %s --check-prefix=WHOLE

!whole = tensor<?x8xf32, #graph.rows<"tokens", 64>>
!half = tensor<?x4xf32, #graph.rows<"tokens", 64>>

// CHECK: %[[X:.*]] = graph.input
// CHECK-NEXT: graph.reduce_scatter %[[X]] over tensor along 1
// WHOLE: graph.all_reduce
// WHOLE-NEXT: graph.all_slice
module attributes {graph.mesh = #graph.mesh<tensor = 2>} {
  graph.entry @forward {
    %rank = graph.rank tensor
    %x = graph.input "x" : !whole
    %term = graph.fan_out %x : !whole
    %sum = graph.all_reduce %term over tensor : !whole to !whole
    %share = graph.all_slice %rank of %sum along 1 : !whole to !half
    graph.output "out", %share : !half
    graph.output "other", %x : !whole
  }
}
