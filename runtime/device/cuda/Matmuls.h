// Multiplies row-major matrices with cuBLASLt, choosing the algorithm for each shape once.
#pragma once

#include "runtime/device/cuda/BlasLibrary.h"
#include "runtime/device/cuda/CommandStream.h"
#include "runtime/device/cuda/Memory.h"
#include "runtime/pef/Program.h"

#include <map>

namespace kiln::cuda {

struct Matrix {
  Address address;
  pef::ElementType type;
  uint64_t rows, columns;
};

struct MatmulOperands {
  Matrix lhs, rhs, result;
  /// Zero if there is no bias.
  Address bias;
};

/// Each stream needs its own instance, because concurrent matmuls cannot share a workspace.
class Matmuls {
public:
  /// NVIDIA's recommendation for Hopper, which is more than earlier GPUs need.
  static constexpr uint64_t workspaceBytes = 32 << 20;

  void multiply(const pef::KernelT &kernel, const MatmulOperands &operands,
                const CommandStream &stream);

private:
  struct Plan {
    Owner<OperationObject, BlasStatus> operation;
    Owner<LayoutObject, BlasStatus> a, b, d;
    Algorithm algorithm;
  };

  Plan makePlan(const pef::KernelT &kernel, const MatmulOperands &operands) const;

  Owner<BlasObject, BlasStatus> handle = create(blas().cublasLtCreate, blas().cublasLtDestroy);
  DeviceMemory workspace{workspaceBytes};
  std::map<std::array<uint64_t, 10>, Plan> plans;
};

} // namespace kiln::cuda
