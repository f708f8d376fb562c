// RUN: kiln-opt %s --split-input-file --verify-diagnostics

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
graph.entry @forward {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  // expected-error @+1 {{cannot put 2 heads in groups of 3}}
  %y = graph.attention %x, %x, %x within %s heads <count = 2, size = 4, length = 16, group = 3> scale 0.5
      : (!rows, !rows, !rows, !spans) -> !rows
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
graph.entry @forward {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  // expected-error @+1 {{wants heads of type 'tensor<?x4xf32}}
  %y = graph.attention %x, %x, %x within %s heads <count = 2, size = 4, length = 16, group = 2> scale 0.5
      : (!rows, !rows, !rows, !spans) -> !rows
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
!terms = tensor<?x2x3xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  %t = graph.input "t" : !terms
  // expected-error @+1 {{wants positions, buckets and a score_mod with its terms}}
  %y = graph.attention %x, %x, %x within %s heads <count = 2, size = 4, length = 16> scale 0.5 query_terms %t
      : (!rows, !rows, !rows, !spans, !terms) -> !rows
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
graph.entry @forward {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  // expected-error @+1 {{wants a body that takes 'f32', 'i32', 'f32', 'f32'}}
  %y = graph.attention %x, %x, %x within %s heads <count = 2, size = 4, length = 16> scale 0.5
      : (!rows, !rows, !rows, !spans) -> !rows score_mod {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
!cache = tensor<16x8xf32>
graph.entry @forward {
  %x = graph.input "x" : !rows
  %s = graph.input "s" : !spans
  %c = graph.input "c" : !cache
  // expected-error @+1 {{reads a cache, so it wants only a query, keys, values and spans}}
  %y = graph.attention %x, %c, %c within %s heads <count = 2, size = 4, length = 16, causal = true> scale 0.5
      : (!rows, !cache, !cache, !spans) -> !rows
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  // expected-error @+1 {{has no spans, so it wants a fixed row space of 16 keys}}
  %y = graph.scores %x, %x heads <count = 2, size = 4, length = 16> scale 0.5
      : (!rows, !rows) -> tensor<?x2x16xf32, #tokens>
}

// -----

#tokens = #graph.rows<"tokens", 64>
!rows = tensor<?x8xf32, #tokens>
graph.entry @forward {
  %x = graph.input "x" : !rows
  // expected-error @+1 {{cannot cut 8 columns into heads of 3}}
  %y = graph.repeat_heads %x size 3 : !rows to tensor<?x16xf32, #tokens>
}

// -----

#tokens = #graph.rows<"tokens", 64>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
!ids = tensor<?xi32, #tokens>
!terms = tensor<?x2x3xf32, #tokens>
!distances = tensor<?x2x16xi32, #tokens>
graph.entry @forward {
  %s = graph.input "s" : !spans
  %i = graph.input "i" : !ids
  %t = graph.input "t" : !terms
  %d = graph.input "d" : !distances
  %b = graph.constant dense<[1, 2, 3]> : tensor<3xi32>
  // expected-error @+1 {{has 3 terms, and the bucket 3}}
  %y = graph.relative %t [%b at %d] within %s, %i
      : (!terms, tensor<3xi32>, !distances, !spans, !ids) -> tensor<?x2x16xf32, #tokens>
}

// -----

#tokens = #graph.rows<"tokens", 64>
!spans = tensor<?x2xi32, #graph.rows<"sequences", 64>>
!ids = tensor<?xi32, #tokens>
graph.entry @forward {
  %s = graph.input "s" : !spans
  %i = graph.input "i" : !ids
  %b = graph.constant dense<[1, 0, 2]> : tensor<3xi32>
  // expected-error @+1 {{wants buckets that never decrease}}
  %y = graph.reached %b at %i within %s, %i
      : (tensor<3xi32>, !ids, !spans, !ids) -> tensor<?x2xi32, #tokens>
}
