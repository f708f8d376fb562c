// RUN: kiln-opt %s --split-input-file --verify-diagnostics

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %v = graph.input "v" : tensor<3xf32>
  // expected-error @+1 {{cannot broadcast 'tensor<3xf32>'}}
  %y = graph.elementwise %v : (tensor<3xf32>) -> !rows {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!ids = tensor<?xi32, #tokens>
graph.entry @forward {
  %i = graph.input "i" : !ids
  // expected-error @+1 {{wants a body that takes 'i32'}}
  %y = graph.elementwise %i : (!ids) -> !rows {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  // expected-error @+1 {{has no gradient rule for math.tan}}
  %y = graph.elementwise %x : (!rows) -> !rows {
  ^bb0(%a: f32):
    %0 = math.tan %a : f32
    graph.yield %0 : f32
  }
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  // expected-error @+1 {{along 0 to 'tensor<8xf32>'}}
  %y = graph.reduce max %x along 0 : (!rows) -> tensor<8xf32> {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  // expected-error @+1 {{at column 6 of}}
  %y = graph.slice %x from 6 : !rows to tensor<?x4xf32, #tokens>
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  // expected-error @+1 {{at column 3 of}}
  %y = graph.pad %x at 3 : !rows to tensor<?x10xf32, #tokens>
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  // expected-error @+1 {{with 16 columns}}
  %y = graph.concat %x, %x : (!rows, !rows) -> tensor<?x20xf32, #tokens>
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  // expected-error @+1 {{cannot make 'tensor<64x8xf32>'}}
  %y = graph.reshape %x : !rows to tensor<64x8xf32>
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  // expected-error @+1 {{cannot make 'tensor<8x?xf32>'}}
  %y = graph.transpose %x [1, 0] : !rows to tensor<8x?xf32>
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  %v = graph.input "v" : tensor<3xf32>
  // expected-error @+1 {{into parts of 'tensor<3xf32>'}}
  %y = graph.rms_norm %x, %v epsilon 1.0e-6 : !rows, tensor<3xf32>
}
