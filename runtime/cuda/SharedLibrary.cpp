// A library stays loaded until the process ends.
#include "runtime/cuda/SharedLibrary.h"

#include <dlfcn.h>

namespace kiln::cuda {

void *openLibrary(std::span<const char *const> names, std::string_view role,
                  std::string_view advice) {
  std::string reason;
  for (const char *name : names) {
    if (void *library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL))
      return library;
    if (reason.empty())
      reason = ::dlerror();
  }
  throw failure("this artifact needs {}, which cannot be loaded ({}); {}", role, reason, advice);
}

void *findSymbol(void *library, const char *name) {
  if (void *address = ::dlsym(library, name))
    return address;
  throw failure("{}; install a release of that library for CUDA 12 or later", ::dlerror());
}

} // namespace kiln::cuda
