// RUN: kiln-opt %s --split-input-file --verify-diagnostics --form-dispatches
// Each of these ops would otherwise be compiled as some other computation.

graph.entry @forward {
  %x = graph.input "x" : tensor<4x8xf32>
  %init = kernel.init with 1.0 : tensor<4xf32>
  // expected-error @below {{is neither a sum from zero}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x8xf32>) outs(%init : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %1 = arith.mulf %out, %in : f32
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  graph.output "y", %0 : tensor<4xf32>
}

// -----

graph.entry @forward {
  %x = graph.input "x" : tensor<4x8xf32>
  %init = kernel.init with 1.0 : tensor<4xf32>
  // expected-error @below {{is neither a sum from zero}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
                       iterator_types = ["parallel", "reduction"]}
      ins(%x : tensor<4x8xf32>) outs(%init : tensor<4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %1 = arith.addf %out, %in : f32
    linalg.yield %1 : f32
  } -> tensor<4xf32>
  graph.output "y", %0 : tensor<4xf32>
}

// -----

graph.entry @forward {
  %x = graph.input "x" : tensor<4x8xf32>
  %init = kernel.init with 0.0 : tensor<f32>
  // expected-error @below {{reduces other loops}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>],
                       iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<4x8xf32>) outs(%init : tensor<f32>) {
  ^bb0(%in: f32, %out: f32):
    %1 = arith.addf %out, %in : f32
    linalg.yield %1 : f32
  } -> tensor<f32>
  graph.output "y", %0 : tensor<f32>
}

// -----

graph.entry @forward {
  %x = graph.input "x" : tensor<4x8xf32>
  %init = kernel.init : tensor<8x4xf32>
  // expected-error @below {{writes a result in another order}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j, i)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<4x8xf32>) outs(%init : tensor<8x4xf32>) {
  ^bb0(%in: f32, %out: f32):
    %1 = math.exp %in : f32
    linalg.yield %1 : f32
  } -> tensor<8x4xf32>
  graph.output "y", %0 : tensor<8x4xf32>
}

// -----

graph.entry @forward {
  %x = graph.input "x" : tensor<4x8xf32>
  %init = kernel.init : tensor<4x8xf32>
  // expected-error @below {{math.tanh, which no back end compiles}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<4x8xf32>) outs(%init : tensor<4x8xf32>) {
  ^bb0(%in: f32, %out: f32):
    %1 = math.tanh %in : f32
    linalg.yield %1 : f32
  } -> tensor<4x8xf32>
  graph.output "y", %0 : tensor<4x8xf32>
}
