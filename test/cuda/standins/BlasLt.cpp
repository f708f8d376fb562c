// The stand-in for cuBLASLt. It is strict: an algorithm is valid only for the matmul that it was
// chosen for, uses all the workspace that it was offered, and needs every address aligned to 256
// bytes.
#include "test/cuda/standins/Matmul.h"

#include <algorithm>
#include <utility>

using namespace kiln::standin;

namespace {

struct Preference {
  uint64_t workspaceBytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
};

cublasStatus_t runBlasCall(const char *function, const std::function<void(Machine &)> &body) {
  return runApiCall(function, body) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

template <typename Object, typename Handle>
Object &objectOf(Handle handle) {
  require(handle, "a descriptor is null");
  return *reinterpret_cast<Object *>(handle);
}

template <typename Object, typename Handle>
cublasStatus_t destroyObject(Handle handle) {
  delete reinterpret_cast<Object *>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename T>
void setField(T &field, const void *value, size_t size) {
  require(size == sizeof(T), "the attribute has {} bytes, not {}", sizeof(T), size);
  std::memcpy(&field, value, size);
}

Matmul matmulOf(Machine &machine, cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                std::array<cublasLtMatrixLayout_t, 4> layouts) {
  require(handle, "the handle is null");
  Matmul matmul = {objectOf<Operation>(operation), objectOf<MatrixLayout>(layouts[0]),
                   objectOf<MatrixLayout>(layouts[1]), objectOf<MatrixLayout>(layouts[3])};
  require(objectOf<MatrixLayout>(layouts[2]) == matmul.d, "C and D differ in layout");
  require(matmul.operation.has(CUBLASLT_EPILOGUE_BIAS) == (matmul.operation.bias != 0),
          "the epilogue and the bias pointer disagree");
  matmul.check(machine.capability);
  return matmul;
}

cublasLtMatmulAlgo_t algorithmFor(const Matmul &matmul, uint64_t workspaceBytes) {
  auto [compute, transposeA, transposeB, epilogue, bias] = matmul.operation;
  return {{workspaceBytes, matmul.d.rows, matmul.d.columns, matmul.depth(), matmul.a.type,
           matmul.d.type, compute, epilogue * 4 + transposeA * 2 + transposeB}};
}

/// The real library refuses the bias epilogue for some results of one column, which it sees as one
/// row.
bool isSupported(const Matmul &matmul) {
  return setting("ALGORITHMS", 1) > 0 &&
         (!matmul.operation.has(CUBLASLT_EPILOGUE_BIAS) ||
          std::cmp_greater_equal(matmul.d.rows, setting("BIAS_COLUMNS", 2)));
}

} // namespace

struct cublasLtContext {};

const char *cublasLtGetStatusName(cublasStatus_t) { return "the stand-in refused the call"; }

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
  return runBlasCall(__func__, [&](Machine &) { *handle = new cublasLtContext; });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroyObject<cublasLtContext>(handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return runBlasCall(__func__, [&](Machine &) {
    require(type == CUDA_R_32F || type == CUDA_R_16F || type == CUDA_R_16BF, "an unknown type");
    require(rows > 0 && columns > 0 && leading >= static_cast<int64_t>(rows),
            "a matrix of {} × {} cannot have the leading dimension {}", rows, columns, leading);
    *layout = reinterpret_cast<cublasLtMatrixLayout_t>(
        new MatrixLayout{type, rows, columns, static_cast<uint64_t>(leading)});
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroyObject<MatrixLayout>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *operation,
                                        cublasComputeType_t compute, cudaDataType_t scale) {
  return runBlasCall(__func__, [&](Machine &) {
    require((compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_FAST_TF32) &&
                scale == CUDA_R_32F,
            "only fp32 accumulation and scales are supported");
    *operation = reinterpret_cast<cublasLtMatmulDesc_t>(new Operation{compute});
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroyObject<Operation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t descriptor,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t size) {
  return runBlasCall(__func__, [&](Machine &) {
    auto &operation = objectOf<Operation>(descriptor);
    if (attribute == CUBLASLT_MATMUL_DESC_TRANSA)
      setField(operation.transposeA, value, size);
    else if (attribute == CUBLASLT_MATMUL_DESC_TRANSB)
      setField(operation.transposeB, value, size);
    else if (attribute == CUBLASLT_MATMUL_DESC_EPILOGUE)
      setField(operation.epilogue, value, size);
    else if (attribute == CUBLASLT_MATMUL_DESC_BIAS_POINTER)
      setField(operation.bias, value, size);
    else
      throw Fault("the attribute is not supported");
    constexpr std::array<uint32_t, 6> epilogues = {
        CUBLASLT_EPILOGUE_DEFAULT,   CUBLASLT_EPILOGUE_BIAS, CUBLASLT_EPILOGUE_RELU,
        CUBLASLT_EPILOGUE_RELU_BIAS, CUBLASLT_EPILOGUE_GELU, CUBLASLT_EPILOGUE_GELU_BIAS};
    require(std::ranges::count(epilogues, operation.epilogue) == 1,
            "the epilogue is not supported");
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
  *preference = reinterpret_cast<cublasLtMatmulPreference_t>(new Preference);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroyObject<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void *value, size_t size) {
  return runBlasCall(__func__, [&](Machine &) {
    if (attribute == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
      setField(objectOf<Preference>(preference).workspaceBytes, value, size);
    else if (attribute == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
      setField(objectOf<Preference>(preference).reductions, value, size);
    else
      throw Fault("the attribute is not supported");
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t *results,
                                              int *found) {
  return runBlasCall(__func__, [&](Machine &machine) {
    Matmul matmul = matmulOf(machine, handle, operation, {a, b, c, d});
    auto [workspaceBytes, reductions] = objectOf<Preference>(preference);
    require(wanted > 0, "no algorithm is asked for");
    require(matmul.d.type == CUDA_R_32F || reductions == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
            "the preference lets partial sums be rounded to 16 bits");
    *found = isSupported(matmul) && setting("HEURISTIC", 1) > 0 ? 1 : 0;
    if (*found > 0)
      results[0] = {algorithmFor(matmul, workspaceBytes), workspaceBytes, CUBLAS_STATUS_SUCCESS};
    machine.log(R"("kind": "heuristic")");
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t aLayout,
                              const void *b, cublasLtMatrixLayout_t bLayout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t cLayout, void *d,
                              cublasLtMatrixLayout_t dLayout, const cublasLtMatmulAlgo_t *algorithm,
                              void *workspace, size_t workspaceBytes, cudaStream_t stream) {
  bool isRefused = false;
  cublasStatus_t status = runBlasCall(__func__, [&](Machine &machine) {
    Matmul matmul = matmulOf(machine, handle, operation, {aLayout, bLayout, cLayout, dLayout});
    isRefused = !isSupported(matmul);
    if (isRefused)
      return;
    cublasLtMatmulAlgo_t expected = algorithmFor(matmul, workspaceBytes);
    require(!algorithm || std::ranges::equal(algorithm->data, expected.data),
            "the algorithm was chosen for another matmul or workspace");
    require(algorithm || workspaceBytes == 0 || matmul.d.type == CUDA_R_32F,
            "with a workspace, the default algorithm may round partial sums to 16 bits");
    auto at = [](const void *pointer) { return reinterpret_cast<uint64_t>(pointer); };
    std::array addresses = {at(a), at(b), at(c), at(d)};
    require((at(a) | at(b) | at(c) | at(d) | at(workspace) | matmul.operation.bias) % 256 == 0,
            "an address is not aligned to 256 bytes");
    for (auto [input, bytes] : {std::pair(at(a), matmul.a.bytes()), {at(b), matmul.b.bytes()}})
      require(input + bytes <= at(d) || at(d) + matmul.d.bytes() <= input,
              "the result overlaps an operand");
    if (workspaceBytes > 0)
      machine.memory.checkBounds(at(workspace), workspaceBytes);
    machine.enqueue(stream, [matmul, addresses, &machine,
                             alpha = *static_cast<const float *>(alpha),
                             beta = *static_cast<const float *>(beta)] {
      matmul.compute(machine.memory, addresses, alpha, beta);
      machine.log(fmt::format(R"("kind": "matmul", "shape": [{}, {}, {}], "type": "{}")",
                              matmul.d.columns, matmul.d.rows, matmul.depth(),
                              matmul.a.type == CUDA_R_16F                      ? "fp16"
                              : matmul.a.type == CUDA_R_16BF                   ? "bf16"
                              : matmul.operation.compute == CUBLAS_COMPUTE_32F ? "fp32"
                                                                               : "tf32"));
    });
  });
  return isRefused ? CUBLAS_STATUS_NOT_SUPPORTED : status;
}
