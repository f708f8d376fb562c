// Loads the newest cuBLASLt that the driver supports, and plans and launches matmuls with it.
#include "runtime/device/cuda/Cublas.h"

#include "runtime/base/SharedLibrary.h"

namespace kiln::cuda {

static BlasLibrary loadBlas() {
  std::array names = {"libcublasLt.so.13", "libcublasLt.so.12"};
  bool supportsCuda13 = driver().version >= 13000;
  SharedLibrary library(
      std::span(names).last(supportsCuda13 ? 2 : 1), "this artifact needs cuBLASLt",
      fmt::format("install the toolkit of CUDA {} or its cuBLAS package, and add the library's "
                  "directory to LD_LIBRARY_PATH",
                  supportsCuda13 ? "12 or 13" : "12, the newest that this driver supports,"));
  BlasLibrary loaded;
  library.load(loaded.cublasLtGetStatusName, "cublasLtGetStatusName");
#define KILN_LOAD(name, ...) loaded.name.load(#name, library.find(#name));
  KILN_BLAS_FUNCTIONS(KILN_LOAD)
#undef KILN_LOAD
  return loaded;
}

const BlasLibrary &blas() {
  static const BlasLibrary loaded = loadBlas();
  return loaded;
}

std::string describe(BlasStatus status) { return blas().cublasLtGetStatusName(status); }

// cuBLASLt is column-major, so it sees each matrix transposed, and computes
// resultᵀ = rhsᵀ · lhsᵀ: its A is the right operand and its B the left.

static Owner<LayoutObject, BlasStatus> layoutOf(const Matrix &matrix) {
  BlasType type = matrix.type == pef::ElementType::F16    ? BlasType::F16
                  : matrix.type == pef::ElementType::BF16 ? BlasType::BF16
                                                          : BlasType::F32;
  return create(blas().cublasLtMatrixLayoutCreate, blas().cublasLtMatrixLayoutDestroy, type,
                matrix.columns, matrix.rows, matrix.columns);
}

template <typename Value>
static void setAttribute(OperationObject *operation, OperationAttribute attribute, Value value) {
  blas().cublasLtMatmulDescSetAttribute(operation, attribute, &value, sizeof(value));
}

template <typename Value>
static void setAttribute(PreferenceObject *preference, PreferenceAttribute attribute, Value value) {
  blas().cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(value));
}

/// The library applies it last, so also after a bias that was prefilled.
static uint32_t epilogueOf(pef::MatmulActivation activation) {
  return activation == pef::MatmulActivation::Relu       ? reluEpilogue
         : activation == pef::MatmulActivation::GeluTanh ? geluEpilogue
                                                         : 0;
}

Matmuls::Plan Matmuls::makePlan(const pef::KernelT &kernel, const MatmulOperands &operands) const {
  const pef::MatmulT &matmul = *kernel.matmul;
  bool roundsToTf32 = matmul.tf32 && operands.lhs.type == pef::ElementType::F32;
  Plan plan = {create(blas().cublasLtMatmulDescCreate, blas().cublasLtMatmulDescDestroy,
                      roundsToTf32 ? ComputeType::Tf32 : ComputeType::F32, BlasType::F32),
               layoutOf(operands.rhs), layoutOf(operands.lhs), layoutOf(operands.result)};
  OperationObject *operation = plan.operation.get();
  if (matmul.transpose_rhs)
    setAttribute(operation, OperationAttribute::TransposeA, transposed);
  if (matmul.transpose_lhs)
    setAttribute(operation, OperationAttribute::TransposeB, transposed);
  if (uint32_t epilogue = epilogueOf(matmul.activation) | (operands.bias ? biasEpilogue : 0))
    setAttribute(operation, OperationAttribute::Epilogue, epilogue);
  // The heuristic reads the bias pointer to learn its alignment.
  if (operands.bias)
    setAttribute(operation, OperationAttribute::Bias, operands.bias);

  // The default preference assumes addresses aligned to 256 bytes, as every buffer's is.
  auto preference =
      create(blas().cublasLtMatmulPreferenceCreate, blas().cublasLtMatmulPreferenceDestroy);
  setAttribute(preference.get(), PreferenceAttribute::MaxWorkspaceBytes, workspaceBytes);
  if (operands.result.type != pef::ElementType::F32)
    setAttribute(preference.get(), PreferenceAttribute::ReductionSchemes, reductionInComputeType);
  Heuristic best{};
  int found = 0;
  BlasStatus status = blas().cublasLtMatmulAlgoGetHeuristic.unchecked(
      handle.get(), operation, plan.a.get(), plan.b.get(), plan.d.get(), plan.d.get(),
      preference.get(), 1, &best, &found);
  if (status != BlasStatus::Success && status != BlasStatus::NotSupported)
    throw failure("cublasLtMatmulAlgoGetHeuristic failed: {}", describe(status));
  if (status == BlasStatus::Success && found > 0 && best.status == BlasStatus::Success) {
    plan.algorithm = best.algorithm;
  } else if (operands.bias && !matmul.accumulate) {
    plan = makePlan(kernel, {operands.lhs, operands.rhs, operands.result, 0});
    plan.prefillsBias = true;
  }
  return plan;
}

/// Copies `row` into every row of a matrix. Each copy doubles the number of filled rows.
static void fillRows(const Matrix &matrix, Address row, const CommandStream &stream) {
  uint64_t rowBytes = matrix.columns * pef::elementBytes(matrix.type);
  stream.copyRows(matrix.address, rowBytes, row, rowBytes, 1, rowBytes);
  for (uint64_t filled = 1; filled < matrix.rows; filled *= 2)
    stream.copyRows(matrix.address + filled * rowBytes, rowBytes, matrix.address, rowBytes,
                    std::min(filled, matrix.rows - filled), rowBytes);
}

void Matmuls::multiply(const pef::KernelT &kernel, const MatmulOperands &operands,
                       const CommandStream &stream) {
  const pef::MatmulT &matmul = *kernel.matmul;
  const auto &[lhs, rhs, result, bias] = operands;
  Plan &plan = plans[{lhs.rows, lhs.columns, rhs.rows, rhs.columns, static_cast<uint64_t>(lhs.type),
                      static_cast<uint64_t>(result.type), matmul.transpose_lhs,
                      matmul.transpose_rhs, matmul.tf32, epilogueOf(matmul.activation), bias != 0}];
  if (!plan.operation)
    plan = makePlan(kernel, operands);
  if (plan.prefillsBias)
    fillRows(result, bias, stream);
  else if (bias)
    setAttribute(plan.operation.get(), OperationAttribute::Bias, bias);

  float alpha = 1, beta = matmul.accumulate || plan.prefillsBias ? 1 : 0;
  auto at = [](Address address) { return reinterpret_cast<void *>(address); };
  // The library's own choice gets no workspace, so that it cannot split K and round partial sums.
  BlasStatus status = blas().cublasLtMatmul.unchecked(
      handle.get(), plan.operation.get(), &alpha, at(rhs.address), plan.a.get(), at(lhs.address),
      plan.b.get(), &beta, at(result.address), plan.d.get(), at(result.address), plan.d.get(),
      plan.algorithm ? &*plan.algorithm : nullptr, at(plan.algorithm ? workspace.address() : 0),
      plan.algorithm ? workspaceBytes : 0, stream.handle());
  if (status == BlasStatus::NotSupported && matmul.activation != pef::MatmulActivation::None)
    throw failure("cuBLASLt cannot apply the activation of '{}' on this GPU; compile with the "
                  R"(rule {{"match": "**", "fuse_epilogue": false}})",
                  kernel.name);
  if (status == BlasStatus::NotSupported)
    throw failure(
        "cuBLASLt has no algorithm on this GPU for '{}', which multiplies {} into {} × {} "
        "{}; compile with another --precision",
        kernel.name, EnumNameElementType(lhs.type), result.rows, result.columns,
        EnumNameElementType(result.type));
  if (status != BlasStatus::Success)
    throw failure("cublasLtMatmul failed: {}", describe(status));
}

} // namespace kiln::cuda
