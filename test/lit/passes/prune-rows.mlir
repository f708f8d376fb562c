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

#sequences = #graph.rows<"sequences", 4>
!spans = tensor<?x2xi32, #sequences>
!firsts = tensor<?xi32, #sequences>
!pooled = tensor<?x8xf32, #sequences>

// CHECK-LABEL: @first_rows
// CHECK: %[[FIRST:.*]] = graph.first_rows
// CHECK-NEXT: %[[X:.*]] = graph.gather %{{.*}}[%[[FIRST]]]
// CHECK-NEXT: %[[Y:.*]] = graph.activation tanh %[[X]] : tensor<?x8xf32, #sequences>
// CHECK-NEXT: graph.output "logits", %[[Y]]
graph.entry @first_rows {
  %x = graph.input "x" : !rows
  %0 = graph.activation tanh %x : !rows
  %s = graph.input "sequence_spans" : !spans
  %1 = graph.first_rows %s : (!spans) -> !firsts
  %2 = graph.gather %0[%1] : (!rows, !firsts) -> !pooled
  graph.output "logits", %2 : !pooled
}

// CHECK-LABEL: @all_rows_are_read
// CHECK: graph.activation tanh %{{.*}} : tensor<?x8xf32, #tokens>
graph.entry @all_rows_are_read {
  %x = graph.input "x" : !rows
  %0 = graph.activation tanh %x : !rows
  %s = graph.input "sequence_spans" : !spans
  %1 = graph.first_rows %s : (!spans) -> !firsts
  %2 = graph.gather %0[%1] : (!rows, !firsts) -> !pooled
  graph.output "logits", %2 : !pooled
  graph.output "hidden", %0 : !rows
}
