// RUN: kiln-opt %s --assign-layouts=transient --hoist-weights=keep-masters | FileCheck %s
// A weight that training changes keeps its master, and is packed from it for each matmul.
// RUN: sed 's/ frozen constant//' %s | kiln-opt --assign-layouts=transient --hoist-weights=keep-masters | FileCheck %s --check-prefix=TRAINED

#tokens = #graph.rows<"tokens", 64>
!x = tensor<?x32xf32, #tokens>
!w = tensor<128x32xf32>
!y = tensor<?x128xf32, #tokens>

module attributes {kernel.target = #kernel.target<lanes = 16, tile_columns = 64, l2 = 1048576
    microkernels [<symbol = "wide", element = f32, rows = 6>]>} {
  // CHECK: graph.state @w.bound : tensor<32x128xf32, #kernel.panels<width = 64>>
  // CHECK-NEXT: graph.entry @step
  // CHECK: %[[STORED:.*]] = graph.read @w.bound
  // CHECK-NEXT: kernel.matmul %{{.*}}, %[[STORED]]
  // CHECK-NEXT: %[[AGAIN:.*]] = graph.read @w.bound
  // CHECK-NEXT: %[[TRANSPOSE:.*]] = kernel.pack %[[AGAIN]] transposed
  // CHECK-NEXT: kernel.matmul %{{.*}}, %[[TRANSPOSE]]
  // TRAINED: graph.entry @step
  // TRAINED: kernel.pack {{.*}} transposed : tensor<128x32xf32> to
  // TRAINED: kernel.pack %{{[0-9]+}} : tensor<128x32xf32> to
  graph.parameter @w ["w"] frozen constant : !w
  graph.entry @step {
    %x = graph.input "x" : !x
    %w = graph.read @w : !w
    %y = kernel.matmul %x, %w transposed : (!x, !w) -> !y
    %dx = kernel.matmul %y, %w : (!y, !w) -> !x
    graph.output "dx", %dx : !x
  }
}
