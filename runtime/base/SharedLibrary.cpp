// Wraps dlopen and dlsym. Errors include the text of dlerror().
#include "runtime/base/SharedLibrary.h"

#include "runtime/base/Error.h"

#include <dlfcn.h>

namespace kiln {

SharedLibrary::SharedLibrary(std::span<const char *const> names, std::string_view need,
                             std::string remedy, Scope scope)
    : advice(std::move(remedy)) {
  std::string reason;
  for (const char *name : names) {
    handle = ::dlopen(name, RTLD_NOW | (scope == Global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (handle)
      return;
    if (reason.empty())
      reason = ::dlerror();
  }
  throw failure("{}, which cannot be loaded ({}); {}", need, reason, advice);
}

void *SharedLibrary::find(const char *name) const {
  if (void *address = ::dlsym(handle, name))
    return address;
  throw failure("a library is too old ({}); {}", ::dlerror(), advice);
}

} // namespace kiln
