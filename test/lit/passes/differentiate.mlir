// RUN: kiln-opt %s --differentiate | FileCheck %s
// RUN: kiln-opt %s --differentiate --add-optimizer | FileCheck %s --check-prefix=UPDATE

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!ids = tensor<?xi32, #tokens>
!weights = tensor<?xf32, #tokens>
!w = tensor<8x8xf32>
!b = tensor<8xf32>

// CHECK: graph.state @tied.gradient gradient of ["tied"]
// CHECK-NOT: @frozen.gradient
graph.parameter @tied ["tied"] : !w
graph.parameter @bias ["bias"] : !b
graph.parameter @frozen ["frozen"] : !b

// A tied weight gets the sum of both its uses, and the look-up spares the padding row.
// CHECK: graph.cross_entropy
// CHECK: %[[DLOGITS:.*]] = graph.elementwise
// CHECK: %[[TERM:.*]] = graph.matmul %[[DLOGITS]] transposed
// CHECK: %[[OLD:.*]] = graph.read @tied.gradient
// CHECK: %[[SUM:.*]] = graph.accumulate %[[OLD]], %[[TERM]]
// CHECK: %[[DNORM:.*]] = graph.matmul %[[DLOGITS]],
// CHECK: %[[WEIGHTED:.*]] = graph.elementwise %[[DNORM]],
// CHECK: %[[DX:.*]] = graph.elementwise {{.*}}, %[[WEIGHTED]],
// CHECK: %[[BOTH:.*]] = graph.scatter_add %[[SUM]][%{{.*}}], %[[DX]] {{.*}} skipped_row = 0
// CHECK: graph.write @tied.gradient, %[[BOTH]]

// Matrices decay and vectors do not.
// UPDATE-NOT: @frozen.first_moment
// UPDATE-LABEL: graph.entry @update
// UPDATE-COUNT-2: graph.sum_squares
// UPDATE: graph.clip
// UPDATE: %[[DECAY:.*]] = graph.input "weight_decay"
// UPDATE: graph.adamw {{.*}}, %[[DECAY]] : (tensor<8x8xf32>
// UPDATE-NOT: %[[DECAY]]
graph.entry @accumulate role accumulate {
  %i = graph.input "ids" : !ids
  %lw = graph.input "label_weights" : !weights
  %w = graph.read @tied : !w
  %b = graph.read @bias : !b
  %f = graph.read @frozen : !b
  %0 = graph.gather %w[%i] {padding_row = 0} : (!w, !ids) -> !rows
  %1 = graph.layer_norm %0, %f, %f epsilon 0.5 {graph.decisions = #graph.decisions<freeze = true>} : !rows, !b
  %2 = graph.linear %1, %w, %b : (!rows, !w, !b) -> !rows
  %3:2 = graph.cross_entropy %2, %i, %lw : (!rows, !ids, !weights) -> (tensor<f32>, tensor<f32>)
  graph.output "loss", %3#0 : tensor<f32>
}
