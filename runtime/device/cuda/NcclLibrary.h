// The part of NCCL that Kiln uses.
#pragma once

#include "runtime/device/cuda/Driver.h"

#include <array>
#include <cstddef>

namespace kiln::cuda {

enum class NcclResult : unsigned { Success = 0 };
enum class NcclType : unsigned { F32 = 7 };
enum class Reduction : unsigned { Sum = 0 };

struct NcclCommObject;

struct NcclUniqueId {
  std::array<std::byte, 128> bytes;
};

#define KILN_NCCL_FUNCTIONS(X)                                                                     \
  X(ncclGetUniqueId, NcclUniqueId *)                                                               \
  X(ncclCommInitRank, NcclCommObject **, int, NcclUniqueId, int)                                   \
  X(ncclCommAbort, NcclCommObject *)                                                               \
  X(ncclAllReduce, const void *, void *, size_t, NcclType, Reduction, NcclCommObject *,            \
    StreamObject *)                                                                                \
  X(ncclReduceScatter, const void *, void *, size_t, NcclType, Reduction, NcclCommObject *,        \
    StreamObject *)                                                                                \
  X(ncclAllGather, const void *, void *, size_t, NcclType, NcclCommObject *, StreamObject *)

struct NcclLibrary {
  const char *(*ncclGetErrorString)(NcclResult) = nullptr;

#define KILN_DECLARE(name, ...) Checked<NcclResult, __VA_ARGS__> name;
  KILN_NCCL_FUNCTIONS(KILN_DECLARE)
#undef KILN_DECLARE
};

/// Loads the library on the first call.
const NcclLibrary &nccl();

std::string describe(NcclResult result);

} // namespace kiln::cuda
