// RUN: kiln-opt %s --split-input-file --verify-diagnostics

!b = !plan.buffer<tensor<32xf32>>
plan.kernel @copy {
^bb0(%x: tensor<32xf32>):
  kernel.yield %x : tensor<32xf32>
}
plan.entry @overlap arena 384 {
  %x = plan.alloc input "x" at 0 : !b
  // expected-note @+1 {{the buffer at offset 128}}
  %kept = plan.alloc at 128 : !b
  %other = plan.alloc at 192 : !b
  plan.launch @copy(%x) -> (%kept) : (!b) -> !b
  plan.launch @copy(%x) -> (%other) : (!b) -> !b
  // expected-error @+1 {{needs a buffer that is unwritten or overlapped}}
  plan.launch @copy(%kept) -> (%other) : (!b) -> !b
}

// -----

!b = !plan.buffer<tensor<32xf32>>
plan.kernel @copy {
^bb0(%x: tensor<32xf32>):
  kernel.yield %x : tensor<32xf32>
}
plan.entry @result_over_operand arena 192 {
  // expected-note @+1 {{the buffer at offset 0}}
  %x = plan.alloc input "x" at 0 : !b
  %y = plan.alloc output "y" at 64 : !b
  // expected-error @+1 {{needs a buffer that is unwritten or overlapped}}
  plan.launch @copy(%x) -> (%y) : (!b) -> !b
}

// -----

plan.entry @past_the_end arena 256 {
  // expected-error @+1 {{wants an aligned place in the arena of 256 bytes}}
  %x = plan.alloc at 64 : !plan.buffer<tensor<?xf32, #graph.rows<"tokens", 64>>>
}

// -----

!b = !plan.buffer<tensor<32xf32>>
plan.kernel @copy {
^bb0(%x: tensor<32xf32>):
  kernel.yield %x : tensor<32xf32>
}
plan.entry @read_too_early arena 384 {
  %x = plan.alloc input "x" at 0 : !b
  %sum = plan.alloc at 128 : !b
  %y = plan.alloc output "y" at 256 : !b
  plan.collective all_reduce over tensor(%x) -> (%sum) : (!b) -> !b
  // expected-error @+1 {{uses a buffer before the wait for its collective}}
  plan.launch @copy(%sum) -> (%y) : (!b) -> !b
  plan.collective wait all_reduce over tensor(%x) -> (%sum) : (!b) -> !b
}
