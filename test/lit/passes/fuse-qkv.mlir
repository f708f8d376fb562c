// RUN: kiln-opt %s --fuse-qkv | FileCheck %s
// A value that is projected from another input keeps all three apart.
// RUN: sed 's/x, %%wv/y, %%wv/' %s | kiln-opt --fuse-qkv --remarks-filter=decision 2>&1 | FileCheck %s --check-prefix=APART
// Where the keys have no bias, the weights are still stacked.
// RUN: sed 's/graph.read @bk/graph.zeros/' %s | kiln-opt --fuse-qkv | FileCheck %s --check-prefix=SOME
// RUN: sed 's/graph.read @b[qkv]/graph.zeros/' %s | kiln-opt --fuse-qkv | FileCheck %s --check-prefix=NONE
// An adapter's update is added to the stacked result, with zeros for the projections without one.
// RUN: sed 's/%%0 = graph.attention %%q/%%sum = graph.add %%q, %%y : !rows\n%%0 = graph.attention %%sum/' %s | kiln-opt --fuse-qkv | FileCheck %s --check-prefix=ADAPTED

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
!w = tensor<8x8xf32>
!b = tensor<8xf32>

// CHECK: graph.parameter @wq.qkv ["wq", "wk", "wv"] : tensor<24x8xf32>
// CHECK-NEXT: graph.parameter @bq.qkv ["bq", "bk", "bv"] : tensor<24xf32>
// CHECK-NEXT: graph.entry
// CHECK: %[[QKV:.*]] = graph.linear {{.*}} -> tensor<?x24xf32, #tokens>
// CHECK-NEXT: graph.attention %[[QKV]] within
// APART-COUNT-3: [Missed] fuse_qkv {{.*}}have different inputs{{.*}}Value=false
// APART: graph.entry
// APART-COUNT-3: graph.linear
// SOME: %[[BIAS:.*]] = graph.concat {{.*}} -> tensor<24xf32>
// SOME-NEXT: graph.linear {{.*}}, %[[BIAS]] : {{.*}} -> tensor<?x24xf32, #tokens>
// NONE: %[[BIAS:.*]] = graph.zeros : tensor<24xf32>
// NONE-NEXT: graph.linear {{.*}}, %[[BIAS]] : {{.*}} -> tensor<?x24xf32, #tokens>
// ADAPTED: %[[UPDATE:.*]] = graph.concat {{.*}} -> tensor<?x24xf32, #tokens>
// ADAPTED-NEXT: %[[QKV:.*]] = graph.linear {{.*}} -> tensor<?x24xf32, #tokens>
// ADAPTED-NEXT: %[[SUM:.*]] = graph.add %[[QKV]], %[[UPDATE]]
// ADAPTED-NEXT: graph.attention %[[SUM]] within
graph.parameter @wq ["wq"] : !w
graph.parameter @wk ["wk"] : !w
graph.parameter @wv ["wv"] : !w
graph.parameter @bq ["bq"] : !b
graph.parameter @bk ["bk"] : !b
graph.parameter @bv ["bv"] : !b
graph.entry @forward {
  %x = graph.input "x" : !rows
  %y = graph.input "y" : !rows
  %s = graph.input "s" : !spans
  %wq = graph.read @wq : !w
  %wk = graph.read @wk : !w
  %wv = graph.read @wv : !w
  %bq = graph.read @bq : !b
  %bk = graph.read @bk : !b
  %bv = graph.read @bv : !b
  %q = graph.linear %x, %wq, %bq : (!rows, !w, !b) -> !rows
  %k = graph.linear %x, %wk, %bk : (!rows, !w, !b) -> !rows
  %v = graph.linear %x, %wv, %bv : (!rows, !w, !b) -> !rows
  %0 = graph.attention %q, %k, %v within %s heads <count = 2, size = 4, length = 16> scale 0.5
      : (!rows, !rows, !rows, !spans) -> !rows
  graph.output "out", %0 : !rows
}
