// RUN: kiln-opt %s --plan-memory | FileCheck %s

!b = !plan.buffer<tensor<32xf32>>
plan.kernel @copy {
^bb0(%x: tensor<32xf32>):
  kernel.yield %x : tensor<32xf32>
}

// CHECK: plan.global @first in weights at 0
// CHECK: plan.global @second in weights at 64
plan.global @first in weights : tensor<3xf32>
plan.global @second in weights : tensor<3xf32>

// The result takes the place of a buffer that is dead, and never that of the input.
// CHECK: plan.entry @forward arena 384
// CHECK-NEXT: input "x" at 0
// CHECK-NEXT: plan.alloc at 128
// CHECK-NEXT: plan.alloc at 256
// CHECK-NEXT: output "y" at 128
plan.entry @forward {
  %x = plan.alloc input "x" : !b
  %0 = plan.alloc : !b
  %1 = plan.alloc : !b
  %y = plan.alloc output "y" : !b
  plan.launch @copy(%x) -> (%0) : (!b) -> !b
  plan.launch @copy(%0) -> (%1) : (!b) -> !b
  plan.launch @copy(%1) -> (%y) : (!b) -> !b
}
