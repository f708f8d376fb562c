// RUN: kiln-opt %s --window-loss=max-windows=2 --pad-linears | FileCheck %s
// RUN: sed s/5001/5000/ %s | kiln-opt --pad-linears | not grep graph.resize
// RUN: kiln-opt %s --window-loss=max-windows=2 --pad-linears --differentiate --apply-precision \
// RUN:   | FileCheck %s --check-prefix=BACKWARD
// RUN: kiln-opt %s --window-loss=max-windows=2 --pad-linears --differentiate --apply-precision \
// RUN:   --lower-to-linalg --fold-epilogues --form-dispatches=folded-only --convert-to-plan \
// RUN:   | FileCheck %s --check-prefix=PLAN

#labelled = #graph.rows<"labelled", 4096>
#bf16 = #graph.decisions<precision = bf16>
!rows = tensor<?x8xf32, #labelled>
!logits = tensor<?x5001xf32, #labelled>
!ids = tensor<?xi32, #labelled>
!weights = tensor<?xf32, #labelled>
!w = tensor<5001x8xf32>
!b = tensor<5001xf32>
graph.parameter @w ["w"] : !w

// Both windows use one padded weight, and their losses read the padded logits.
// CHECK-LABEL: @accumulate
// CHECK: %[[W:.*]] = graph.resize {{.*}} fill 0.0{{.*}} to tensor<5056x8xf32>
// CHECK: %[[B:.*]] = graph.resize {{.*}} fill -6.5504{{.*}} to tensor<5056xf32>
// CHECK: %[[FIRST:.*]] = graph.linear %{{.*}}, %[[W]], %[[B]] {{.*}} -> tensor<?x5056xf32
// CHECK: graph.cross_entropy %[[FIRST]]
// CHECK: graph.linear %{{.*}}, %[[W]], %[[B]]

// It is rounded once. The windows add to a padded gradient, which is added to the real one once.
// BACKWARD: graph.cast {{.*}} to tensor<5056x8xbf16>
// BACKWARD-NOT: to tensor<5056x8xbf16>
// BACKWARD: graph.accumulate {{.*}} : tensor<5056x8xf32>
// BACKWARD-NOT: to tensor<5056x8xbf16>
// BACKWARD: graph.accumulate {{.*}} : tensor<5056x8xf32>
// BACKWARD: graph.resize {{.*}} to tensor<5001x8xf32>
// BACKWARD: graph.accumulate {{.*}} : tensor<5001x8xf32>

// An empty window skips its term, but not the zeros that the sum starts from.
// PLAN: plan.launch @generic_5056_8{{[_0-9]*}}() -> (%[[SUM:[0-9]+]]) : ()
// PLAN: plan.launch @matmul_5056_8({{.*}}) -> (%[[SUM]]) {skip_if_empty
// PLAN: plan.launch @matmul_5056_8({{.*}}) -> (%[[SUM]]) {skip_if_empty
graph.entry @accumulate role accumulate {
  %x = graph.input "x" : !rows
  %l = graph.input "labels" : !ids
  %lw = graph.input "label_weights" : !weights
  %w = graph.read @w : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b {graph.decisions = #bf16} : (!rows, !w, !b) -> !logits
  %1:2 = graph.cross_entropy %0, %l, %lw : (!logits, !ids, !weights) -> (tensor<f32>, tensor<f32>)
  graph.output "loss", %1#0 : tensor<f32>
}

// Another user gets a slice, and logits that only go to the host are not padded.
// CHECK-LABEL: @forward
// CHECK: %[[PADDED:.*]] = graph.linear {{.*}} -> tensor<?x5056xf32
// CHECK: graph.slice %[[PADDED]] from 0 {{.*}} to tensor<?x5001xf32
// CHECK: graph.linear {{.*}} -> tensor<?x5001xf32
graph.entry @forward {
  %x = graph.input "x" : !rows
  %w = graph.read @w : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b : (!rows, !w, !b) -> !logits
  %1 = graph.activation relu %0 : !logits
  graph.output "weights", %1 : !logits
  %2 = graph.linear %x, %w, %b : (!rows, !w, !b) -> !logits
  graph.output "logits", %2 : !logits
}
