// RUN: kiln-opt %s --unpad | FileCheck %s

#positions = #graph.rows<"positions", 64>
#heads = #graph.heads<count = 2, size = 4, length = 16>
!qkv = tensor<?x24xf32, #positions>
!rows = tensor<?x8xf32, #positions>
!mask = tensor<?xi32, #positions>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>

// CHECK-LABEL: @masked
// CHECK-NOT: attention_mask
// CHECK: graph.attention %0 within %1 heads {{.*}} -> tensor<?x8xf32, #tokens>
graph.entry @masked {
  %x = graph.input "x" : !qkv
  %s = graph.input "s" : !spans
  %m = graph.input "attention_mask" : !mask
  %0 = graph.attention %x within %s mask %m heads #heads scale 0.5 : (!qkv, !spans, !mask) -> !rows
  graph.output "y", %0 : !rows
}

// CHECK-LABEL: @padding_is_visible
// CHECK: graph.attention {{.*}} -> tensor<?x8xf32, #positions>
graph.entry @padding_is_visible {
  %x = graph.input "x" : !qkv
  %s = graph.input "s" : !spans
  %0 = graph.attention %x within %s heads #heads scale 0.5 : (!qkv, !spans) -> !rows
  graph.output "y", %0 : !rows
}
