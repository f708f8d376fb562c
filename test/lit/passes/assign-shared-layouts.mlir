// RUN: kiln-opt %s --assign-layouts | FileCheck %s
// RUN: kiln-opt %s --assign-layouts=transient | FileCheck %s --check-prefix=TRANSIENT

#tokens = #graph.rows<"tokens", 1024>
!x = tensor<?x768xbf16, #tokens>
!w = tensor<3072x768xbf16>
!y = tensor<?x3072xf32, #tokens>

module attributes {kernel.target = #kernel.target<lanes = 8, tile_columns = 64, l2 = 524288
    microkernels [<symbol = "floats", element = f32, rows = 6>]
    shared_layouts [<element = bf16, group = 2, k_unit = 32>]>} {
  // CHECK: to tensor<768x3072xbf16, #kernel.panels<width = 64, group = 2, k_unit = 32>>
  // Panels that are packed in each step are not shared.
  // TRANSIENT: to tensor<768x3072xf32, #kernel.panels<width = 64>>
  graph.entry @forward {
    %x = graph.input "x" : !x
    %w = graph.input "w" : !w
    %0 = kernel.matmul %x, %w transposed : (!x, !w) -> !y
  }
}
