// Multiplies row-major matrices with cuBLASLt, choosing the algorithm for each shape once. Also
// declares the part of the library that Kiln uses.
#pragma once

#include "runtime/device/cuda/Driver.h"
#include "runtime/device/cuda/Gpu.h"
#include "runtime/pef/Program.h"

#include <array>
#include <map>
#include <optional>

namespace kiln::cuda {

enum class BlasStatus : unsigned { Success = 0, NotSupported = 15 };
enum class BlasType : unsigned { F32 = 0, F16 = 2, BF16 = 14 };
enum class ComputeType : unsigned { F32 = 68, Tf32 = 77 };
enum class OperationAttribute : unsigned { TransposeA = 3, TransposeB = 4, Epilogue = 7, Bias = 8 };
enum class PreferenceAttribute : unsigned { MaxWorkspaceBytes = 1, ReductionSchemes = 3 };
constexpr int32_t transposed = 1;
/// An activation's epilogue and the bias's are combined by a bitwise or.
constexpr uint32_t reluEpilogue = 2, biasEpilogue = 4, geluEpilogue = 32;
constexpr uint32_t reductionInComputeType = 2;

struct BlasObject;
struct OperationObject;
struct LayoutObject;
struct PreferenceObject;

struct Algorithm {
  std::array<uint64_t, 8> data;
};

struct Heuristic {
  Algorithm algorithm;
  size_t workspaceBytes;
  BlasStatus status;
  float waves;
  std::array<int, 4> reserved;
};

#define KILN_BLAS_FUNCTIONS(X)                                                                     \
  X(cublasLtCreate, BlasObject **)                                                                 \
  X(cublasLtDestroy, BlasObject *)                                                                 \
  X(cublasLtMatrixLayoutCreate, LayoutObject **, BlasType, uint64_t, uint64_t, int64_t)            \
  X(cublasLtMatrixLayoutDestroy, LayoutObject *)                                                   \
  X(cublasLtMatmulDescCreate, OperationObject **, ComputeType, BlasType)                           \
  X(cublasLtMatmulDescDestroy, OperationObject *)                                                  \
  X(cublasLtMatmulDescSetAttribute, OperationObject *, OperationAttribute, const void *, size_t)   \
  X(cublasLtMatmulPreferenceCreate, PreferenceObject **)                                           \
  X(cublasLtMatmulPreferenceDestroy, PreferenceObject *)                                           \
  X(cublasLtMatmulPreferenceSetAttribute, PreferenceObject *, PreferenceAttribute, const void *,   \
    size_t)                                                                                        \
  X(cublasLtMatmulAlgoGetHeuristic, BlasObject *, OperationObject *, LayoutObject *,               \
    LayoutObject *, LayoutObject *, LayoutObject *, PreferenceObject *, int, Heuristic *, int *)   \
  X(cublasLtMatmul, BlasObject *, OperationObject *, const void *, const void *, LayoutObject *,   \
    const void *, LayoutObject *, const void *, const void *, LayoutObject *, void *,              \
    LayoutObject *, const Algorithm *, void *, size_t, StreamObject *)

struct BlasLibrary {
  const char *(*cublasLtGetStatusName)(BlasStatus) = nullptr;

#define KILN_DECLARE(name, ...) Checked<BlasStatus, __VA_ARGS__> name;
  KILN_BLAS_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

/// Loads the library on the first call.
const BlasLibrary &blas();

std::string describe(BlasStatus status);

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
    /// Empty if the heuristic offers none, which leaves the choice to cublasLtMatmul.
    std::optional<Algorithm> algorithm;
    /// Whether the result is first filled with the bias, because cuBLASLt refuses the epilogue.
    bool prefillsBias = false;
  };

  Plan makePlan(const pef::KernelT &kernel, const MatmulOperands &operands) const;

  Owner<BlasObject, BlasStatus> handle = create(blas().cublasLtCreate, blas().cublasLtDestroy);
  DeviceMemory workspace{workspaceBytes};
  std::map<std::array<uint64_t, 11>, Plan> plans;
};

} // namespace kiln::cuda
