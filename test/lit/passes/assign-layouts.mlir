// RUN: kiln-opt %s --assign-layouts | FileCheck %s

#tokens = #graph.rows<"tokens", 1024>
!x = tensor<?x768xbf16, #tokens>
!w = tensor<3072x768xbf16>
!y = tensor<?x3072xf32, #tokens>

module attributes {kernel.target = #kernel.target<lanes = 16, tile_columns = 64, l2 = 1048576
    microkernels [<symbol = "wide", element = f32, rows = 6>, <symbol = "pairs", element = bf16, rows = 6, group = 2>]>} {
  // CHECK: %[[PANELS:.*]] = kernel.pack %1 transposed
  // CHECK-SAME: to tensor<768x3072xbf16, #kernel.panels<width = 64, group = 2>>
  // CHECK-NEXT: kernel.matmul %0, %[[PANELS]] blocking
  // CHECK-NEXT: kernel.matmul %0, %1 transposed blocking <rows = 12, columns = 128, k = 768>
  graph.entry @forward {
    %x = graph.input "x" : !x
    %w = graph.input "w" : !w
    %0 = kernel.matmul %x, %w transposed : (!x, !w) -> !y
    %1 = kernel.matmul %x, %w transposed {graph.decisions = #graph.decisions<packed = false,
        tile_rows = 12, tile_columns = 128, tile_depth = 4096>} : (!x, !w) -> !y
  }
}
