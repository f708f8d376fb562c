// RUN: kiln-opt %s --prune-rows | FileCheck %s

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!ids = tensor<?xi32, #tokens>
!weights = tensor<?xf32, #tokens>

// CHECK-LABEL: @pruned
// CHECK: %[[ROWS:.*]] = graph.input "labelled_rows"
// CHECK: graph.input "labels" : tensor<?xi32, #labelled>
// CHECK: %[[X:.*]] = graph.gather %{{.*}}[%[[ROWS]]]
// CHECK-NEXT: graph.activation gelu %[[X]] : tensor<?x8xf32, #labelled>
graph.entry @pruned {
  %x = graph.input "x" : !rows
  %l = graph.input "labels" : !ids
  %w = graph.input "label_weights" : !weights
  %0 = graph.activation gelu %x : !rows
  %1:2 = graph.cross_entropy %0, %l, %w : (!rows, !ids, !weights) -> (tensor<f32>, tensor<f32>)
}

// CHECK-LABEL: @logits_are_read
// CHECK-NOT: labelled
graph.entry @logits_are_read {
  %x = graph.input "x" : !rows
  %l = graph.input "labels" : !ids
  %w = graph.input "label_weights" : !weights
  %0 = graph.activation gelu %x : !rows
  %1:2 = graph.cross_entropy %0, %l, %w : (!rows, !ids, !weights) -> (tensor<f32>, tensor<f32>)
  graph.output "logits", %0 : !rows
}
