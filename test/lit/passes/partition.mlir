// RUN: kiln-opt %s --partition | FileCheck %s
// A second layer that stays whole has its input gathered, and nothing to sum.
// RUN: sed 's/{graph.factor = 1}//' %s | kiln-opt --partition | FileCheck %s --check-prefix=WHOLE

!narrow = tensor<?x4xf32, #graph.rows<"tokens", 64>>
!wide = tensor<?x8xf32, #graph.rows<"tokens", 64>>

// CHECK: @w1 ["w1"] split 0 : tensor<4x4xf32>
// CHECK: @w2 ["w2"] split 1 : tensor<4x4xf32>
// CHECK: @b2 ["b2"] : tensor<4xf32>
// CHECK: %[[X:.*]] = graph.fan_out
// CHECK-NEXT: %[[WIDE:.*]] = graph.linear %[[X]]
// CHECK-NEXT: %[[BIAS:.*]] = graph.once
// CHECK-NEXT: %[[TERM:.*]] = graph.linear %[[WIDE]], %{{.*}}, %[[BIAS]]
// CHECK-NEXT: graph.all_reduce %[[TERM]] over tensor
// WHOLE: graph.all_gather {{.*}} along 1 : tensor<?x4xf32, #tokens> to tensor<?x8xf32, #tokens>
// WHOLE-NOT: all_reduce
module attributes {graph.mesh = #graph.mesh<tensor = 2>} {
  graph.parameter @w1 ["w1"] : tensor<8x4xf32>
  graph.parameter @b1 ["b1"] : tensor<8xf32>
  graph.parameter @w2 ["w2"] : tensor<4x8xf32>
  graph.parameter @b2 ["b2"] : tensor<4xf32>
  graph.entry @forward {
    %x = graph.input "x" : !narrow
    %w1 = graph.read @w1 : tensor<8x4xf32>
    %b1 = graph.read @b1 : tensor<8xf32>
    %w2 = graph.read @w2 : tensor<4x8xf32>
    %b2 = graph.read @b2 : tensor<4xf32>
    %0 = graph.linear %x, %w1, %b1 {graph.factor = 0} : (!narrow, tensor<8x4xf32>, tensor<8xf32>) -> !wide
    %1 = graph.linear %0, %w2, %b2 {graph.factor = 1} : (!wide, tensor<4x8xf32>, tensor<4xf32>) -> !narrow
    graph.output "out", %1 : !narrow
  }
}
