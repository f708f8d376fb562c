// RUN: kiln-opt %s --lower-to-linalg --form-dispatches | FileCheck %s

!frames = tensor<?x4xf32, #graph.rows<"frames", 64>>
!rows = tensor<?x6xf32, #graph.rows<"tokens", 32>>
!w = tensor<24x2xf32>
!b = tensor<6xf32>

module attributes {kernel.target = #kernel.target<lanes = 8, tile_columns = 16, l2 = 524288
    microkernels [<symbol = "f32", element = f32, rows = 6>]>} {
  // The two taps of a window are adjacent in the input, so the matmul reads them there.
  // CHECK-LABEL: graph.entry @view
  // CHECK: %[[WINDOWS:.*]] = kernel.unfold %arg0 stride 2 : {{.*}} to tensor<?x8xf32, #tokens>
  // CHECK-NEXT: kernel.matmul %[[WINDOWS]],
  graph.entry @view {
    %x = graph.input "x" : !frames
    %w = graph.input "w" : !w
    %b = graph.input "b" : !b
    %0 = graph.conv %x, %w, %b stride 2 padding 0 groups 1 : (!frames, !w, !b) -> !rows
    graph.output "y", %0 : !rows
  }

  // Padding, int8 and a K that is not a multiple of the microkernel's unit each need a copy.
  // CHECK-LABEL: graph.entry @copies
  // CHECK-NOT: kernel.unfold
  graph.entry @copies {
    %x = graph.input "x" : !frames
    %w = graph.input "w" : !w
    %w3 = graph.input "w3" : tensor<24x3xf32>
    %b = graph.input "b" : !b
    %n = graph.input "n" : tensor<i32>
    %0 = graph.conv %x, %w, %b length %n stride 2 padding 1 groups 1
        : (!frames, !w, !b, tensor<i32>) -> !rows
    %1 = graph.conv %x, %w, %b stride 2 padding 0 groups 1
        {graph.decisions = #graph.decisions<precision = i8>} : (!frames, !w, !b) -> !rows
    %2 = graph.conv %x, %w3, %b stride 2 padding 0 groups 1 : (!frames, tensor<24x3xf32>, !b) -> !rows
    graph.output "padded", %0 : !rows
    graph.output "int8", %1 : !rows
    graph.output "ragged", %2 : !rows
  }
}
