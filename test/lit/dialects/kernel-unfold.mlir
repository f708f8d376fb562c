// RUN: kiln-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK: kernel.unfold %0 stride 2 : tensor<?x4xf32, #frames> to tensor<?x8xf32, #tokens>
!windows = tensor<?x8xf32, #graph.rows<"tokens", 32>>
graph.entry @forward {
  %x = graph.input "x" : tensor<?x4xf32, #graph.rows<"frames", 64>>
  %w = graph.input "w" : tensor<8x8xf32>
  %windows = kernel.unfold %x stride 2 : tensor<?x4xf32, #graph.rows<"frames", 64>> to !windows
  %y = kernel.matmul %windows, %w : (!windows, tensor<8x8xf32>) -> !windows
}

// -----

graph.entry @forward {
  %x = graph.input "x" : tensor<?x4xf32, #graph.rows<"frames", 64>>
  // expected-error @+1 {{whose value is positive}}
  %windows = kernel.unfold %x stride 0
      : tensor<?x4xf32, #graph.rows<"frames", 64>> to tensor<?x8xf32, #graph.rows<"tokens", 32>>
}

// -----

graph.entry @forward {
  %x = graph.input "x" : tensor<?x4xf32, #graph.rows<"frames", 64>>
  // expected-error @+1 {{wants a result of 'f32' but got 'bf16'}}
  %windows = kernel.unfold %x stride 2
      : tensor<?x4xf32, #graph.rows<"frames", 64>> to tensor<?x8xbf16, #graph.rows<"tokens", 32>>
}

// -----

graph.entry @forward {
  %x = graph.input "x" : tensor<?x4xf32, #graph.rows<"frames", 64>>
  // expected-error @+1 {{wants windows of whole source rows}}
  %windows = kernel.unfold %x stride 2
      : tensor<?x4xf32, #graph.rows<"frames", 64>> to tensor<?x6xf32, #graph.rows<"tokens", 32>>
}

// -----

graph.entry @forward {
  %x = graph.input "x" : tensor<?x4xf32, #graph.rows<"frames", 64>>
  // expected-error @+1 {{wants to be used only as the untransposed left operand of one matmul}}
  %windows = kernel.unfold %x stride 2
      : tensor<?x4xf32, #graph.rows<"frames", 64>> to tensor<?x8xf32, #graph.rows<"tokens", 32>>
  graph.output "y", %windows : tensor<?x8xf32, #graph.rows<"tokens", 32>>
}

// -----

!windows = tensor<?x8xf32, #graph.rows<"tokens", 32>>
graph.entry @forward {
  %x = graph.input "x" : tensor<?x4xf32, #graph.rows<"frames", 64>>
  %g = graph.input "g" : !windows
  // expected-error @+1 {{wants to be used only as the untransposed left operand of one matmul}}
  %windows = kernel.unfold %x stride 2 : tensor<?x4xf32, #graph.rows<"frames", 64>> to !windows
  %y = kernel.matmul %windows transposed, %g : (!windows, !windows) -> tensor<8x8xf32>
}
