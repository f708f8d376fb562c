// RUN: kiln-opt %s --fuse-attention | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
#heads = #graph.heads<count = 2, size = 4, length = 16>
!rows = tensor<?x8xf32, #tokens>
!ids = tensor<?xi32, #tokens>
!terms = tensor<?x2x3xf32, #tokens>
!scores = tensor<?x2x16xf32, #tokens>
!distances = tensor<?x2x16xi32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>

// The formula becomes the region, without its guard. Training does not prevent that.
// CHECK-LABEL: @terms
// CHECK: %[[QUERIES:.*]] = graph.input "query_terms"
// CHECK: %[[KEYS:.*]] = graph.input "key_terms"
// CHECK: %[[BUCKETS:.*]] = graph.constant
// CHECK-NEXT: graph.attention %0, %0, %0 within %1 {{.*}} positions %2 buckets %[[BUCKETS]] query_terms %[[QUERIES]] key_terms %[[KEYS]] {{.*}} score_mod
// CHECK-NEXT: ^bb0(%[[SCORE:.*]]: f32, %{{.*}}: i32, %[[QUERY:.*]]: f32, %[[KEY:.*]]: f32)
// CHECK-NOT: arith.select
// CHECK: %[[RESULT:.*]] = math.fma %[[KEY]], %[[QUERY]], %[[SCORE]]
// CHECK: graph.yield %[[RESULT]]
graph.entry @terms role accumulate {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  %p = graph.input "positions" : !ids
  %o = graph.input "owners" : !ids
  %q = graph.input "query_terms" : !terms
  %k = graph.input "key_terms" : !terms
  %b = graph.constant dense<[0, 1, 2]> : tensor<3xi32>
  %d = graph.distances %p within %s, %o : (!ids, !spans, !ids) -> !distances
  %0 = graph.scores %x, %x within %s heads #heads scale 0.5 : (!rows, !rows, !spans) -> !scores
  %1 = graph.relative %k of_key [%b at %d] within %s, %o : (!terms, tensor<3xi32>, !distances, !spans, !ids) -> !scores
  %2 = graph.relative %q [%b at %d] within %s, %o : (!terms, tensor<3xi32>, !distances, !spans, !ids) -> !scores
  %3 = graph.elementwise %0, %1, %2 : (!scores, !scores, !scores) -> !scores {
  ^bb0(%score: f32, %ofKey: f32, %ofQuery: f32):
    %modified = math.fma %ofKey, %ofQuery, %score : f32
    %masked = arith.constant -1.0e30 : f32
    %isMasked = arith.cmpf oeq, %score, %masked : f32
    %guarded = arith.select %isMasked, %score, %modified : f32
    graph.yield %guarded : f32
  }
  %4 = graph.softmax %3 : !scores
  %5 = graph.pv %4, %x within %s heads #heads : (!scores, !rows, !spans) -> !rows
  graph.output "y", %5 : !rows
}

// This formula gives masked keys a weight, which the fused op would not.
// CHECK-LABEL: @without_guard
// CHECK-NOT: graph.attention
graph.entry @without_guard {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  %0 = graph.scores %x, %x within %s heads #heads scale 0.5 : (!rows, !rows, !spans) -> !scores
  %1 = graph.elementwise %0 : (!scores) -> !scores {
  ^bb0(%score: f32):
    %capped = math.erf %score : f32
    graph.yield %capped : f32
  }
  %2 = graph.softmax %1 : !scores
  %3 = graph.pv %2, %x within %s heads #heads : (!scores, !rows, !spans) -> !rows
  graph.output "y", %3 : !rows
}

// The fused op cannot compute this bias for itself.
// CHECK-LABEL: @stored_bias
// CHECK-NOT: graph.attention
graph.entry @stored_bias {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  %b = graph.input "bias" : !scores
  %0 = graph.scores %x, %x within %s heads #heads scale 0.5 : (!rows, !rows, !spans) -> !scores
  %1 = graph.elementwise %0, %b : (!scores, !scores) -> !scores {
  ^bb0(%score: f32, %bias: f32):
    %modified = arith.addf %score, %bias : f32
    %masked = arith.constant -1.0e30 : f32
    %isMasked = arith.cmpf oeq, %score, %masked : f32
    %guarded = arith.select %isMasked, %score, %modified : f32
    graph.yield %guarded : f32
  }
  %2 = graph.softmax %1 : !scores
  %3 = graph.pv %2, %x within %s heads #heads : (!scores, !rows, !spans) -> !rows
  graph.output "y", %3 : !rows
}
