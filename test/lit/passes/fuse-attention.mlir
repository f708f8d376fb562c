// RUN: kiln-opt %s --fuse-attention | FileCheck %s
// RUN: kiln-opt %s --fuse-attention --remarks-filter=decision 2>&1 >/dev/null | FileCheck %s --check-prefix=REPORT

// REPORT: [Passed] attention {{.*}}Value=fused
// REPORT: [Missed] attention {{.*}}its intermediate values have other uses{{.*}}Value=unfused
// REPORT: [Missed] attention {{.*}}its intermediate values have other uses{{.*}}Value=unfused

#tokens = #graph.rows<"tokens", 64>
#heads = #graph.heads<count = 2, size = 4, length = 16>
!rows = tensor<?x8xf32, #tokens>
!scores = tensor<?x2x16xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>

// CHECK-LABEL: @fused
// CHECK-NOT: graph.scores
// CHECK: graph.attention %0, %1, %2 within %3
// CHECK-NOT: graph.pv
graph.entry @fused {
  %q = graph.input "q" : !rows
  %k = graph.input "k" : !rows
  %v = graph.input "v" : !rows
  %s = graph.input "s" : !spans
  %0 = graph.scores %q, %k within %s heads #heads scale 0.5 : (!rows, !rows, !spans) -> !scores
  %1 = graph.softmax %0 : !scores
  %2 = graph.pv %1, %v within %s heads #heads : (!scores, !rows, !spans) -> !rows
  graph.output "y", %2 : !rows
}

// CHECK-LABEL: @weights_are_read
// CHECK-NOT: graph.attention
graph.entry @weights_are_read {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  %0 = graph.scores %x, %x within %s heads #heads scale 0.5 : (!rows, !rows, !spans) -> !scores
  %1 = graph.softmax %0 : !scores
  %2 = graph.pv %1, %x within %s heads #heads : (!scores, !rows, !spans) -> !rows
  graph.output "y", %2 : !rows
  graph.output "weights", %1 : !scores
}

// A module that one entry point cannot fuse stays unfused in the other too.
// CHECK-LABEL: @evaluate
// CHECK-NOT: graph.attention
graph.entry @evaluate {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  %0 = graph.scores %x, %x within %s heads #heads scale 0.5 : (!rows, !rows, !spans) -> !scores
  %1 = graph.softmax %0 : !scores
  %2 = graph.pv %1, %x within %s heads #heads : (!scores, !rows, !spans) -> !rows loc("module")
  graph.output "y", %2 : !rows
}
graph.entry @train role accumulate {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  %0 = graph.scores %x, %x within %s heads #heads scale 0.5 : (!rows, !rows, !spans) -> !scores
  %1 = graph.softmax %0 : !scores
  %2 = graph.pv %1, %x within %s heads #heads : (!scores, !rows, !spans) -> !rows loc("module")
  graph.output "y", %2 : !rows
  graph.output "scores", %0 : !scores
}
