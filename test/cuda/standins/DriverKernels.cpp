// Implements the driver's modules and kernel launches with the PTX interpreter.
#include "test/cuda/interpreter/Grid.h"
#include "test/cuda/standins/Machine.h"

#include <fmt/ranges.h>

#include <cstdio>
#include <list>

using namespace kiln;
using namespace kiln::standin;

/// The shared memory that a block can use without opting in.
static constexpr uint32_t defaultSharedBytes = 48 << 10;

struct CUfunc_st {
  const ptx::Kernel &kernel;
  uint32_t maxDynamicSharedBytes;
};

struct CUmod_st {
  ptx::Module module;
  std::list<CUfunc_st> functions;
};

static uint32_t sharedBytesOf(int capability) {
  return (capability < 80 ? 64 : capability == 80 ? 163 : capability == 90 ? 227 : 99) << 10;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned optionCount,
                            CUjit_option *options, void **values) {
  char *errorLog = nullptr;
  size_t errorLogBytes = 0;
  for (unsigned i = 0; i < optionCount; ++i) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
      errorLog = static_cast<char *>(values[i]);
    else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      errorLogBytes = reinterpret_cast<uintptr_t>(values[i]);
    else
      return CUDA_ERROR_INVALID_VALUE;
  }
  bool isValid = true;
  CUresult result = runDriverCall(__func__, [&](Machine &machine) {
    try {
      ptx::Module parsed = ptx::parseModule(static_cast<const char *>(image), machine.memory);
      require(parsed.isSpecific ? parsed.target == machine.capability
                                : parsed.target <= machine.capability,
              "the module needs sm_{}", parsed.target);
      for (const auto &[name, kernel] : parsed.kernels)
        require(kernel.sharedBytes <= defaultSharedBytes, "{} has too much shared memory", name);
      *module = new CUmod_st{std::move(parsed)};
    } catch (const Fault &fault) {
      std::snprintf(errorLog, errorLogBytes, "%s", fault.what());
      isValid = false;
    }
  });
  return isValid ? result : CUDA_ERROR_INVALID_PTX;
}

CUresult cuModuleUnload(CUmodule module) {
  return runDriverCall(__func__, [&](Machine &machine) {
    for (auto &[handle, queue] : machine.streams)
      queue->finish();
    for (uint64_t variable : module->module.variables)
      machine.memory.free(variable);
    delete module;
  });
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  return runDriverCall(__func__, [&](Machine &) {
    auto found = module->module.kernels.find(name);
    require(found != module->module.kernels.end(), "the module has no entry {}", name);
    module->functions.push_back({found->second, defaultSharedBytes - found->second.sharedBytes});
    *function = &module->functions.back();
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return runDriverCall(__func__, [&](Machine &machine) {
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
            "the attribute is not supported");
    require(function->kernel.sharedBytes + value <= sharedBytesOf(machine.capability),
            "{} wants more shared memory than sm_{} has", function->kernel.name,
            machine.capability);
    function->maxDynamicSharedBytes = value;
  });
}

static void checkGrid(const CUfunc_st &function, const ptx::Grid &grid) {
  const ptx::Kernel &kernel = function.kernel;
  auto [x, y, z] = grid.blocks;
  require(x > 0 && x < 1U << 31 && y > 0 && y < 1 << 16 && z > 0 && z < 1 << 16,
          "{} has the grid {}", kernel.name, grid.blocks);
  uint64_t threads = uint64_t{grid.threads[0]} * grid.threads[1] * grid.threads[2];
  require(threads > 0 && threads <= kernel.maxThreads &&
              (kernel.requiredBlock[0] == 0 || kernel.requiredBlock == grid.threads),
          "{} cannot have blocks of {}", kernel.name, grid.threads);
  require(grid.dynamicSharedBytes <= function.maxDynamicSharedBytes,
          "{} has not opted in to {} bytes of shared memory", kernel.name, grid.dynamicSharedBytes);
  require(kernel.parameterBytes <= 4096, "{} has over 4 KB of parameters", kernel.name);
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY, unsigned gridZ,
                        unsigned blockX, unsigned blockY, unsigned blockZ, unsigned sharedBytes,
                        CUstream stream, void **parameters, void **extra) {
  return runDriverCall(__func__, [&](Machine &machine) {
    const ptx::Kernel &kernel = function->kernel;
    ptx::Grid grid = {{gridX, gridY, gridZ}, {blockX, blockY, blockZ}, sharedBytes};
    checkGrid(*function, grid);
    require(!extra && (parameters || kernel.parameters.empty()), "the parameters are not listed");
    grid.parameters.resize(kernel.parameterBytes);
    for (auto [offset, bytes] : kernel.parameters) {
      require(*parameters, "{} has more parameters than its launch", kernel.name);
      std::memcpy(&grid.parameters[offset], *parameters++, bytes);
    }
    machine.enqueue(stream, [grid, &kernel, &machine] {
      require(--machine.kernelsUntilFault != 0, "KILN_STANDIN_FAULT_AT makes {} fault",
              kernel.name);
      ptx::Counts counts = ptx::runGrid(kernel, grid, machine.memory);
      machine.log(fmt::format(R"("kind": "kernel", "name": "{}", "grid": {}, "instructions": {}, )"
                              R"("mma": {}, "async_copies": {})",
                              kernel.name, grid.blocks, counts.instructions, counts.mmaInstructions,
                              counts.asyncCopies));
    });
  });
}
