// RUN: kiln-opt %s --split-input-file --verify-diagnostics

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>
graph.entry @forward {
  %x = graph.input "x" : !rows
  %w = graph.input "w" : tensor<8x4xf32>
  %b = graph.input "b" : tensor<8xf32>
  // expected-error @+1 {{wants an input of type 'tensor<?x4xf32}}
  %y = graph.linear %x, %w, %b : (!rows, tensor<8x4xf32>, tensor<8xf32>) -> !rows
}

// -----

!rows = tensor<?x8xf32, #graph.rows<"tokens", 64>>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
graph.entry @forward {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  // expected-error @+1 {{wants heads of type 'tensor<?x24xf32}}
  %y = graph.attention %x within %s heads <count = 2, size = 4, length = 16> scale 0.5
      : (!rows, !spans) -> !rows
}

// -----

graph.parameter @w ["w"] : tensor<8xf32>
graph.entry @forward {
  // expected-error @+1 {{uses @w as 'tensor<4xf32>' but it is 'tensor<8xf32>'}}
  %w = graph.read @w : tensor<4xf32>
}
