// A matmul as cuBLASLt describes it: D = activation(alpha op(A) op(B) + beta C + bias), all
// column-major.
#pragma once

#include "test/cuda/standins/Machine.h"

#include <cublasLt.h>

namespace kiln::standin {

struct MatrixLayout {
  cudaDataType type;
  uint64_t rows, columns, leading;

  uint64_t elementBytes() const { return type == CUDA_R_32F ? 4 : 2; }
  uint64_t bytes() const { return ((columns - 1) * leading + rows) * elementBytes(); }
  bool operator==(const MatrixLayout &) const = default;
};

struct Operation {
  cublasComputeType_t compute;
  int32_t transposeA = CUBLAS_OP_N, transposeB = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  uint64_t bias = 0;

  /// Whether the epilogue includes the bias, ReLU or GELU, each of which is one bit.
  bool has(cublasLtEpilogue_t part) const { return (epilogue & part) != 0; }
};

struct Matmul {
  Operation operation;
  MatrixLayout a, b, d;

  uint64_t depth() const { return operation.transposeA ? a.rows : a.columns; }

  /// Throws unless the shapes agree, and the device supports the types.
  void check(int capability) const;

  /// The addresses are those of A, B, C and D.
  void compute(ptx::GlobalMemory &memory, std::array<uint64_t, 4> addresses, float alpha,
               float beta) const;
};

} // namespace kiln::standin
