// RUN: kiln-opt %s --resolve-sharding --propagate-sharding | FileCheck %s
// RUN: kiln-opt %s --resolve-sharding --remarks-filter=decision 2>&1 | FileCheck %s --check-prefix=REPORT
// RUN: sed 's/shard = column/shard = replicate/' %s | kiln-opt --resolve-sharding --propagate-sharding | FileCheck %s --check-prefix=NONE
// RUN: sed 's/tensor = 2/tensor = 3/' %s | not kiln-opt --resolve-sharding 2>&1 | FileCheck %s --check-prefix=ODD

!narrow = tensor<?x4xf32, #graph.rows<"tokens", 64>>
!wide = tensor<?x8xf32, #graph.rows<"tokens", 64>>

// One decision carries the activation with it, and makes the next layer take its input by row.
// CHECK: graph.linear {{.*}}shard = column>, graph.factor = 0
// CHECK: graph.activation {{.*}}graph.factor = 0
// CHECK: graph.linear {{.*}}shard = row>, graph.factor = 1
// REPORT: [Passed] shard {{.*}}Reason=propagation{{.*}}Value=row
// NONE-NOT: graph.factor
// ODD: its 8 outputs do not divide among 3 ranks
module attributes {graph.mesh = #graph.mesh<tensor = 2>} {
  graph.entry @forward {
    %x = graph.input "x" : !narrow
    %w1 = graph.input "w1" : tensor<8x4xf32>
    %b1 = graph.input "b1" : tensor<8xf32>
    %w2 = graph.input "w2" : tensor<4x8xf32>
    %b2 = graph.input "b2" : tensor<4xf32>
    %0 = graph.linear %x, %w1, %b1 {graph.decisions = #graph.decisions<shard = column>}
        : (!narrow, tensor<8x4xf32>, tensor<8xf32>) -> !wide
    %1 = graph.activation gelu %0 : !wide
    %2 = graph.linear %1, %w2, %b2 {graph.decisions = #graph.decisions<shard = free>}
        : (!wide, tensor<4x8xf32>, tensor<4xf32>) -> !narrow
    graph.output "out", %2 : !narrow
  }
}
