// RUN: kiln-opt %s --window-loss | FileCheck %s
// RUN: sed s/5000/50/ %s | kiln-opt --window-loss | FileCheck %s --check-prefix=FEW-CLASSES
// RUN: kiln-opt %s --window-loss --differentiate --lower-to-linalg --form-dispatches \
// RUN:   --convert-to-plan | FileCheck %s --check-prefix=PLAN

#labelled = #graph.rows<"labelled", 1024>
!rows = tensor<?x8xf32, #labelled>
!logits = tensor<?x5000xf32, #labelled>
!ids = tensor<?xi32, #labelled>
!weights = tensor<?xf32, #labelled>
!w = tensor<5000x8xf32>
!b = tensor<5000xf32>

// CHECK: #[[FIRST:.*]] = #graph.rows<"labelled", 512 from 0>
// CHECK: #[[SECOND:.*]] = #graph.rows<"labelled", 512 from 512>
// CHECK: graph.linear {{.*}} -> tensor<?x5000xf32, #[[FIRST]]>
// CHECK: %[[A:.*]], %{{.*}} = graph.cross_entropy
// CHECK: graph.linear {{.*}} -> tensor<?x5000xf32, #[[SECOND]]>
// CHECK: %[[B:.*]], %{{.*}} = graph.cross_entropy
// CHECK: graph.add %[[A]], %[[B]]
// FEW-CLASSES-NOT: from
// Both windows use the same kernels, and an empty one adds nothing to the gradient.
// PLAN: plan.launch @[[KERNEL:matmul_5000_8]]({{.*}} {skip_if_empty = #labelled_window}
// PLAN: plan.launch @[[KERNEL]]({{.*}} {skip_if_empty = #labelled_window1}
graph.parameter @w ["w"] : !w
graph.entry @accumulate role accumulate {
  %x = graph.input "x" : !rows
  %l = graph.input "labels" : !ids
  %lw = graph.input "label_weights" : !weights
  %w = graph.read @w : !w
  %b = graph.input "b" : !b
  %0 = graph.linear %x, %w, %b : (!rows, !w, !b) -> !logits
  %1:2 = graph.cross_entropy %0, %l, %lw : (!logits, !ids, !weights) -> (tensor<f32>, tensor<f32>)
  graph.output "loss", %1#0 : tensor<f32>
}
