// RUN: kiln-opt %s --convert-to-plan --split-input-file --verify-diagnostics | FileCheck %s

// The role survives lowering, whatever the entry point's name.
// CHECK: plan.entry @prepare {{.*}}graph.role = "bind"
// CHECK: plan.entry @bind
// CHECK-NOT: graph.role
graph.entry @prepare role bind {
  %x = graph.input "x" : tensor<f32>
}
graph.entry @bind {
  %x = graph.input "x" : tensor<f32>
}

// -----

graph.entry @first role update {
  %x = graph.input "x" : tensor<f32>
}
// expected-error @below {{repeats the role 'update' of @first}}
graph.entry @second role update {
  %x = graph.input "x" : tensor<f32>
}
