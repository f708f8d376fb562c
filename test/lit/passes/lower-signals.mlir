// RUN: kiln-opt %s --lower-to-linalg --hoist-weights | FileCheck %s

!frames = tensor<?x4xf32, #graph.rows<"frames", 64>>
!rows = tensor<?x6xf32, #graph.rows<"tokens", 32>>
!w = tensor<12x3xf32>

// Each of the two groups has a weight of its own, which `bind` reorders, and a matmul on its taps.
// CHECK-COUNT-2: graph.state @w.bound{{.*}} : tensor<3x6xf32>
graph.parameter @w ["w"] : !w

// CHECK-LABEL: graph.entry @grouped
// CHECK-COUNT-2: kernel.matmul {{.*}} (tensor<?x6xf32, {{.*}}>, tensor<3x6xf32>) -> tensor<?x3xf32
graph.entry @grouped {
  %x = graph.input "x" : !frames
  %b = graph.input "b" : tensor<6xf32>
  %w = graph.read @w : !w
  %0 = graph.conv %x, %w, %b stride 2 padding 0 groups 2 : (!frames, !w, tensor<6xf32>) -> !rows
  graph.output "y", %0 : !rows
}

// CHECK-LABEL: graph.entry @bind
// CHECK: arith.constant 0 : i32
// CHECK: graph.write
// CHECK: arith.constant 1 : i32
// CHECK: graph.write
