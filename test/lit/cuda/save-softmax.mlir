// RUN: kiln-opt %s --save-softmax | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!qkv = tensor<?x384xf16, #tokens>
!rows = tensor<?x128xf32, #tokens>
!dqkv = tensor<?x384xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 4>>

// Only the attention with the gradient's own operands gets a second result.
// CHECK-LABEL: @paired
// CHECK: %[[F:.*]]:2 = graph.attention {{.*}} scale 1.25{{.*}} tensor<?x2xf32
// CHECK-NEXT: %{{[0-9]*}} = graph.attention {{.*}} scale 5.0
// CHECK-NEXT: graph.attention_grad {{.*}} saved %[[F]]#0, %[[F]]#1
graph.entry @paired {
  %x = graph.input "x" : !qkv
  %s = graph.input "s" : !spans
  %g = graph.input "g" : !rows
  %0 = graph.attention %x within %s heads <count = 2, size = 64, length = 64> scale 0.125
      : (!qkv, !spans) -> !rows
  %1 = graph.attention %x within %s heads <count = 2, size = 64, length = 64> scale 0.5
      : (!qkv, !spans) -> !rows
  %2 = graph.attention_grad %g of %x within %s heads <count = 2, size = 64, length = 64> scale 0.125
      : (!rows, !qkv, !spans) -> !dqkv
}

// CHECK-LABEL: @without_a_forward_pass
// CHECK: %[[F:.*]]:2 = graph.attention
// CHECK-NEXT: graph.attention_grad {{.*}} saved %[[F]]#0, %[[F]]#1
graph.entry @without_a_forward_pass {
  %x = graph.input "x" : !qkv
  %s = graph.input "s" : !spans
  %g = graph.input "g" : !rows
  %0 = graph.attention_grad %g of %x within %s heads <count = 2, size = 64, length = 64> scale 0.125
      : (!rows, !qkv, !spans) -> !dqkv
}
