// RUN: kiln-opt %s --fuse-attention | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
#heads = #graph.heads<count = 4, size = 4, length = 16>
!rows = tensor<?x16xf32, #tokens>
!shared = tensor<?x8xf32, #tokens>
!scores = tensor<?x4x16xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>

// CHECK-LABEL: @grouped
// CHECK-NOT: graph.repeat_heads
// CHECK: graph.attention %0, %1, %2 within %3 heads <count = 4, size = 4, length = 16, group = 2>
graph.entry @grouped {
  %q = graph.input "q" : !rows
  %k = graph.input "k" : !shared
  %v = graph.input "v" : !shared
  %s = graph.input "s" : !spans
  %keys = graph.repeat_heads %k size 4 : !shared to !rows
  %values = graph.repeat_heads %v size 4 : !shared to !rows
  %0 = graph.scores %q, %keys within %s heads #heads scale 0.5 : (!rows, !rows, !spans) -> !scores
  %1 = graph.softmax %0 : !scores
  %2 = graph.pv %1, %values within %s heads #heads : (!scores, !rows, !spans) -> !rows
  graph.output "y", %2 : !rows
}

// CHECK-LABEL: @only_keys_are_shared
// CHECK: %[[KEYS:.*]] = graph.repeat_heads
// CHECK: graph.attention %0, %[[KEYS]], %0 within %2 heads <count = 4, size = 4, length = 16>
graph.entry @only_keys_are_shared {
  %x = graph.input "x" : !rows
  %k = graph.input "k" : !shared
  %s = graph.input "s" : !spans
  %keys = graph.repeat_heads %k size 4 : !shared to !rows
  %0 = graph.scores %x, %keys within %s heads #heads scale 0.5 : (!rows, !rows, !spans) -> !scores
  %1 = graph.softmax %0 : !scores
  %2 = graph.pv %1, %x within %s heads #heads : (!scores, !rows, !spans) -> !rows
  graph.output "y", %2 : !rows
}
