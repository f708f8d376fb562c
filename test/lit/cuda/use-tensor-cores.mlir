// RUN: kiln-opt %s --use-tensor-cores | FileCheck %s
// RUN: kiln-opt %s --use-tensor-cores=max-head-size=32 | FileCheck %s --check-prefix SMALL
// SMALL-NOT: kernel.tensor_cores

#tokens = #graph.rows<"tokens", 64>
#heads = #graph.heads<count = 2, size = 64, length = 64>
!half = tensor<?x384xf16, #tokens>
!full = tensor<?x384xf32, #tokens>
!rows = tensor<?x128xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 4>>

// CHECK-LABEL: @supported
// CHECK: graph.attention {{.*}} {kernel.tensor_cores}
// CHECK: graph.attention_grad {{.*}} {kernel.tensor_cores}
// CHECK: graph.attention {{.*}} {kernel.tensor_cores} {{.*}} score_mod
graph.entry @supported {
  %x = graph.input "x" : !half
  %s = graph.input "s" : !spans
  %0 = graph.attention %x within %s heads #heads scale 0.125 : (!half, !spans) -> !rows
  %1 = graph.attention_grad %0 of %x within %s heads #heads scale 0.125 : (!rows, !half, !spans) -> !full
  %2 = graph.attention %x within %s heads #heads scale 0.125 : (!half, !spans) -> !rows score_mod {
  ^bb0(%score: f32, %distance: i32, %ofQuery: f32, %ofKey: f32):
    graph.yield %score : f32
  }
}

// In tf32, heads of 128 would not fit the registers.
// CHECK-LABEL: @tf32
// CHECK: graph.attention {{.*}} kernel.tensor_cores}
// CHECK-NOT: kernel.tensor_cores
graph.entry @tf32 {
  %x = graph.input "x" : !full
  %s = graph.input "s" : !spans
  %0 = graph.attention %x within %s heads #heads scale 0.125 {graph.decisions = #graph.decisions<precision = tf32>} : (!full, !spans) -> !rows
  %1 = graph.attention %x within %s heads <count = 1, size = 128, length = 64> scale 0.125 {graph.decisions = #graph.decisions<precision = tf32>} : (!full, !spans) -> !rows
}

// fp32, another head size, and the gradient of a score_mod.
// CHECK-LABEL: @general
// CHECK-NOT: kernel.tensor_cores
graph.entry @general {
  %x = graph.input "x" : !half
  %y = graph.input "y" : !full
  %s = graph.input "s" : !spans
  %0 = graph.attention %y within %s heads #heads scale 0.125 : (!full, !spans) -> !rows
  %1 = graph.attention %x within %s heads <count = 8, size = 16, length = 64> scale 0.25 : (!half, !spans) -> !rows
  %2 = graph.attention_grad %0 of %x within %s heads #heads scale 0.125 : (!rows, !half, !spans) -> !full score_mod {
  ^bb0(%score: f32, %distance: i32, %ofQuery: f32, %ofKey: f32):
    graph.yield %score : f32
  }
}
