// RUN: kiln-opt %s --split-input-file --verify-diagnostics

!panels = tensor<8x8xf32, #kernel.panels<width = 16>>
graph.entry @forward {
  %p = graph.input "p" : !panels
  // expected-error @+1 {{reads panels only as its right operand}}
  %y = kernel.matmul %p, %p : (!panels, !panels) -> tensor<8x8xf32>
}

// -----

!m = tensor<8x8xf32>
module attributes {kernel.target = #kernel.target<lanes = 8, tile_columns = 16, l2 = 524288
    microkernels [<symbol = "tile", element = f32, rows = 6>]>} {
  graph.entry @forward {
    %m = graph.input "m" : !m
    // expected-error @+1 {{wants blocks of whole panels}}
    %y = kernel.matmul %m, %m blocking <rows = 6, columns = 20, k = 8> : (!m, !m) -> !m
  }
}
