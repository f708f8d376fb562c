// RUN: kiln-opt %s --split-input-file --use-tensor-cores --add-self-check | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!qkv = tensor<?x384xf16, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 4>>

// Two attentions of one kind are checked once, on one head, against the plain form.
// CHECK-LABEL: @self_check
// CHECK: graph.softmax
// CHECK-DAG: graph.attention {{.*}} heads <count = 1, size = 64, length = 70>
// CHECK-DAG: graph.pv
// CHECK-NOT: graph.attention
// CHECK: graph.output "error"
graph.entry @forward {
  %x = graph.input "x" : !qkv
  %s = graph.input "s" : !spans
  %0 = graph.attention %x within %s heads <count = 2, size = 64, length = 64> scale 0.125
      : (!qkv, !spans) -> tensor<?x128xf32, #tokens>
  %1 = graph.attention %x within %s heads <count = 2, size = 64, length = 32> scale 0.5
      : (!qkv, !spans) -> tensor<?x128xf32, #tokens>
}

// -----

// CHECK-LABEL: @without_attention
// CHECK-NOT: self_check
graph.entry @without_attention {
  %x = graph.input "x" : tensor<f32>
}

// -----

!qkv = tensor<?x384xf32, #graph.rows<"tokens", 64>>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 4>>

// CHECK-LABEL: @without_tensor_cores
// CHECK-NOT: self_check
graph.entry @without_tensor_cores {
  %x = graph.input "x" : !qkv
  %s = graph.input "s" : !spans
  %0 = graph.attention %x within %s heads <count = 2, size = 64, length = 64> scale 0.125
      : (!qkv, !spans) -> tensor<?x128xf32, #graph.rows<"tokens", 64>>
}
