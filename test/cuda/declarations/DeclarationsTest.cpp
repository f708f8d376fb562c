// Holds the runtime's declarations to the toolkit's own headers and libraries.
#include "runtime/device/cuda/Cublas.h"
#include "runtime/device/cuda/Nccl.h"

#include <cublasLt.h>
#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <nccl.h>

namespace kiln::cuda {
namespace {

/// NVIDIA's type for one of ours.
template <typename T>
struct Real {
  using Type = T;
};
template <typename T>
struct Real<T *> {
  using Type = typename Real<T>::Type *;
};
template <typename T>
struct Real<const T> {
  using Type = const typename Real<T>::Type;
};
template <typename Status, typename... Args>
using RealFunction = typename Real<Status>::Type (*)(typename Real<Args>::Type...);

#define HANDLE(Ours, Theirs)                                                                       \
  template <>                                                                                      \
  struct Real<Ours> {                                                                              \
    using Type = std::remove_pointer_t<Theirs>;                                                    \
  }
#define VALUE(Ours, Theirs)                                                                        \
  static_assert(sizeof(Ours) == sizeof(Theirs) && alignof(Ours) == alignof(Theirs));               \
  HANDLE(Ours, Theirs)

HANDLE(ContextObject, CUcontext);
HANDLE(ModuleObject, CUmodule);
HANDLE(FunctionObject, CUfunction);
HANDLE(StreamObject, CUstream);
HANDLE(EventObject, CUevent);
HANDLE(GraphObject, CUgraph);
HANDLE(ExecutableObject, CUgraphExec);
HANDLE(BlasObject, cublasLtHandle_t);
HANDLE(OperationObject, cublasLtMatmulDesc_t);
HANDLE(LayoutObject, cublasLtMatrixLayout_t);
HANDLE(PreferenceObject, cublasLtMatmulPreference_t);
HANDLE(NcclCommObject, ncclComm_t);
VALUE(Result, CUresult);
VALUE(DeviceAttribute, CUdevice_attribute);
VALUE(FunctionAttribute, CUfunction_attribute);
VALUE(JitOption, CUjit_option);
VALUE(CaptureMode, CUstreamCaptureMode);
VALUE(Copy2D, CUDA_MEMCPY2D);
VALUE(BlasStatus, cublasStatus_t);
VALUE(BlasType, cudaDataType);
VALUE(ComputeType, cublasComputeType_t);
VALUE(OperationAttribute, cublasLtMatmulDescAttributes_t);
VALUE(PreferenceAttribute, cublasLtMatmulPreferenceAttributes_t);
VALUE(Algorithm, cublasLtMatmulAlgo_t);
VALUE(Heuristic, cublasLtMatmulHeuristicResult_t);
VALUE(NcclResult, ncclResult_t);
VALUE(NcclType, ncclDataType_t);
VALUE(Reduction, ncclRedOp_t);
VALUE(NcclUniqueId, ncclUniqueId);

/// Fails unless `library` has the symbol that the header gives the function.
void expectSymbol(const char *library, const char *symbol) {
  void *handle = ::dlopen(fmt::format("{}/lib64/{}", KILN_TOOLKIT, library).c_str(), RTLD_LAZY);
  ASSERT_TRUE(handle) << ::dlerror();
  EXPECT_TRUE(::dlsym(handle, symbol)) << symbol;
}

#define QUOTE(symbol) #symbol

TEST(Declarations, OfTheDriver) {
#define CHECK(name, since, ...)                                                                    \
  static_assert(std::is_same_v<RealFunction<Result, __VA_ARGS__>, PFN_##name##_v##since>);         \
  static_assert(std::is_same_v<decltype(&(name)), PFN_##name##_v##since> && (since) <= 12000);     \
  expectSymbol("stubs/libcuda.so", QUOTE(name));
  KILN_DRIVER_FUNCTIONS(CHECK)
  CHECK(cuDriverGetVersion, 2020, int *)
  CHECK(cuGetProcAddress, 12000, const char *, void **, int, uint64_t,
        CUdriverProcAddressQueryResult *)
#undef CHECK
}

TEST(Declarations, OfCublasLt) {
#define CHECK(name, ...)                                                                           \
  static_assert(std::is_same_v<RealFunction<BlasStatus, __VA_ARGS__>, decltype(&(name))>);         \
  expectSymbol("libcublasLt.so.13", #name);
  KILN_BLAS_FUNCTIONS(CHECK)
#undef CHECK
  static_assert(
      std::is_same_v<RealFunction<const char *, BlasStatus>, decltype(&cublasLtGetStatusName)>);
  expectSymbol("libcublasLt.so.13", "cublasLtGetStatusName");
}

TEST(Declarations, OfNccl) {
#define CHECK(name, ...)                                                                           \
  static_assert(std::is_same_v<RealFunction<NcclResult, __VA_ARGS__>, decltype(&(name))>);         \
  expectSymbol("libnccl.so.2", #name);
  KILN_NCCL_FUNCTIONS(CHECK)
#undef CHECK
  static_assert(
      std::is_same_v<RealFunction<const char *, NcclResult>, decltype(&ncclGetErrorString)>);
  expectSymbol("libnccl.so.2", "ncclGetErrorString");
}

TEST(Declarations, OfConstants) {
#define SAME(ours, theirs) EXPECT_EQ(static_cast<unsigned>(ours), theirs)
  SAME(Result::OutOfMemory, CUDA_ERROR_OUT_OF_MEMORY);
  SAME(Result::NoDevice, CUDA_ERROR_NO_DEVICE);
  SAME(Result::NotReady, CUDA_ERROR_NOT_READY);
  SAME(Result::CaptureInvalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  SAME(DeviceAttribute::CapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  SAME(DeviceAttribute::CapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  SAME(FunctionAttribute::MaxDynamicSharedBytes, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  SAME(JitOption::ErrorLog, CU_JIT_ERROR_LOG_BUFFER);
  SAME(JitOption::ErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  SAME(CaptureMode::ThreadLocal, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  SAME(MemoryType::Device, CU_MEMORYTYPE_DEVICE);
  SAME(nonBlockingStream, CU_STREAM_NON_BLOCKING);
  SAME(timedEvent, CU_EVENT_DEFAULT);
  SAME(untimedEvent, CU_EVENT_DISABLE_TIMING);
  SAME(BlasStatus::NotSupported, CUBLAS_STATUS_NOT_SUPPORTED);
  SAME(BlasType::F32, CUDA_R_32F);
  SAME(BlasType::F16, CUDA_R_16F);
  SAME(BlasType::BF16, CUDA_R_16BF);
  SAME(ComputeType::F32, CUBLAS_COMPUTE_32F);
  SAME(ComputeType::Tf32, CUBLAS_COMPUTE_32F_FAST_TF32);
  SAME(OperationAttribute::TransposeA, CUBLASLT_MATMUL_DESC_TRANSA);
  SAME(OperationAttribute::TransposeB, CUBLASLT_MATMUL_DESC_TRANSB);
  SAME(OperationAttribute::Epilogue, CUBLASLT_MATMUL_DESC_EPILOGUE);
  SAME(OperationAttribute::Bias, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  SAME(PreferenceAttribute::MaxWorkspaceBytes, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  SAME(PreferenceAttribute::ReductionSchemes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
  SAME(transposed, CUBLAS_OP_T);
  SAME(biasEpilogue, CUBLASLT_EPILOGUE_BIAS);
  SAME(reluEpilogue, CUBLASLT_EPILOGUE_RELU);
  SAME(geluEpilogue, CUBLASLT_EPILOGUE_GELU);
  SAME(reluEpilogue | biasEpilogue, CUBLASLT_EPILOGUE_RELU_BIAS);
  SAME(geluEpilogue | biasEpilogue, CUBLASLT_EPILOGUE_GELU_BIAS);
  SAME(reductionInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  SAME(NcclResult::InProgress, ncclInProgress);
  SAME(NcclType::F32, ncclFloat32);
  SAME(NcclType::F16, ncclFloat16);
  SAME(NcclType::BF16, ncclBfloat16);
  SAME(Reduction::Sum, ncclSum);
  SAME(offsetof(Copy2D, from.type), offsetof(CUDA_MEMCPY2D, srcMemoryType));
  SAME(offsetof(Copy2D, from.address), offsetof(CUDA_MEMCPY2D, srcDevice));
  SAME(offsetof(Copy2D, to.pitch), offsetof(CUDA_MEMCPY2D, dstPitch));
  SAME(offsetof(Copy2D, widthBytes), offsetof(CUDA_MEMCPY2D, WidthInBytes));
  SAME(offsetof(Heuristic, status), offsetof(cublasLtMatmulHeuristicResult_t, state));
}

} // namespace
} // namespace kiln::cuda
