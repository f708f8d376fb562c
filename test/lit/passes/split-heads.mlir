// RUN: kiln-opt %s --split-heads | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
#heads = #graph.heads<count = 2, size = 4, length = 16>
!rows = tensor<?x8xf32, #tokens>
!ids = tensor<?xi32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
!table = tensor<?x8xf32, #graph.rows<"distances", 32 fixed = true>>
!terms = tensor<?x2x32xf32, #tokens>
!shortTable = tensor<?x8xf32, #graph.rows<"distances", 16 fixed = true>>
!fewTerms = tensor<?x2x16xf32, #tokens>

// The second head's terms are computed only after the first head is done.
// CHECK-LABEL: @wide_terms
// CHECK: %[[X0:.*]] = graph.slice %0 from 0
// CHECK: %[[TABLE0:.*]] = graph.slice %1 from 0
// CHECK: %[[TERMS0:.*]] = graph.scores %[[X0]], %[[TABLE0]] heads <count = 1,
// CHECK: %[[Y0:.*]] = graph.attention %[[X0]], {{.*}} heads <count = 1, {{.*}} query_terms %[[TERMS0]]
// CHECK: %[[X1:.*]] = graph.slice %0 from 4
// CHECK: %[[TABLE1:.*]] = graph.slice %1 from 4
// CHECK: %[[TERMS1:.*]] = graph.scores %[[X1]], %[[TABLE1]] heads <count = 1,
// CHECK: %[[Y1:.*]] = graph.attention %[[X1]], {{.*}} heads <count = 1, {{.*}} query_terms %[[TERMS1]]
// CHECK: graph.concat %[[Y0]], %[[Y1]]
graph.entry @wide_terms {
  %x = graph.input "x" : !rows
  %t = graph.input "table" : !table
  %s = graph.input "s" : !spans
  %p = graph.input "positions" : !ids
  %b = graph.input "buckets" : tensor<3xi32>
  %0 = graph.scores %x, %t heads <count = 2, size = 4, length = 32> scale 0.5 : (!rows, !table) -> !terms
  %1 = graph.attention %x, %x, %x within %s heads #heads scale 0.5 positions %p buckets %b query_terms %0
      : (!rows, !rows, !rows, !spans, !ids, tensor<3xi32>, !terms) -> !rows score_mod {
  ^bb0(%score: f32, %distance: i32, %term: f32, %unused: f32):
    %sum = arith.addf %score, %term : f32
    graph.yield %sum : f32
  }
  graph.output "y", %1 : !rows
}

// These terms are only four times as wide as the result.
// CHECK-LABEL: @narrow_terms
// CHECK-NOT: graph.slice
graph.entry @narrow_terms {
  %x = graph.input "x" : !rows
  %t = graph.input "table" : !shortTable
  %s = graph.input "s" : !spans
  %p = graph.input "positions" : !ids
  %b = graph.input "buckets" : tensor<3xi32>
  %0 = graph.scores %x, %t heads <count = 2, size = 4, length = 16> scale 0.5 : (!rows, !shortTable) -> !fewTerms
  %1 = graph.attention %x, %x, %x within %s heads #heads scale 0.5 positions %p buckets %b query_terms %0
      : (!rows, !rows, !rows, !spans, !ids, tensor<3xi32>, !fewTerms) -> !rows score_mod {
  ^bb0(%score: f32, %distance: i32, %term: f32, %unused: f32):
    %sum = arith.addf %score, %term : f32
    graph.yield %sum : f32
  }
  graph.output "y", %1 : !rows
}

// CHECK-LABEL: @training
// CHECK-NOT: graph.slice
graph.entry @training role accumulate {
  %x = graph.input "x" : !rows
  %t = graph.input "table" : !table
  %s = graph.input "s" : !spans
  %p = graph.input "positions" : !ids
  %b = graph.input "buckets" : tensor<3xi32>
  %0 = graph.scores %x, %t heads <count = 2, size = 4, length = 32> scale 0.5 : (!rows, !table) -> !terms
  %1 = graph.attention %x, %x, %x within %s heads #heads scale 0.5 positions %p buckets %b query_terms %0
      : (!rows, !rows, !rows, !spans, !ids, tensor<3xi32>, !terms) -> !rows score_mod {
  ^bb0(%score: f32, %distance: i32, %term: f32, %unused: f32):
    %sum = arith.addf %score, %term : f32
    graph.yield %sum : f32
  }
  graph.output "y", %1 : !rows
}
