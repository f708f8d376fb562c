// RUN: kiln-opt %s --fuse-qkv | FileCheck %s
// Queries and keys with different angles keep their own rotations.
// RUN: sed 's/%%k, %%cos/%%k, %%sin/' %s | kiln-opt --fuse-qkv | FileCheck %s --check-prefix=APART

#tokens = #graph.rows<"tokens", 64>
!stack = tensor<?x24xf32, #tokens>
!rows = tensor<?x8xf32, #tokens>
!angles = tensor<?x2xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>

// CHECK: %[[STACK:.*]] = graph.input "qkv"
// CHECK: %[[ROTATED:.*]] = graph.rotary %[[STACK]], {{.*}} heads 4
// CHECK-NEXT: graph.attention %[[ROTATED]] within
// APART-COUNT-2: graph.rotary {{.*}} heads 2
graph.entry @forward {
  %qkv = graph.input "qkv" : !stack
  %cos = graph.input "cos" : !angles
  %sin = graph.input "sin" : !angles
  %spans = graph.input "spans" : !spans
  %q = graph.slice %qkv from 0 : !stack to !rows
  %k = graph.slice %qkv from 8 : !stack to !rows
  %v = graph.slice %qkv from 16 : !stack to !rows
  %0 = graph.rotary %q, %cos, %sin heads 2 : !rows, !angles
  %1 = graph.rotary %k, %cos, %sin heads 2 : !rows, !angles
  %2 = graph.attention %0, %1, %v within %spans heads <count = 2, size = 4, length = 16> scale 0.5
      : (!rows, !rows, !rows, !spans) -> !rows
  graph.output "y", %2 : !rows
}
