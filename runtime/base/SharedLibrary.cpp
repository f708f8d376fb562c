// Wraps dlopen and dlsym. Errors include the text of dlerror().
#include "runtime/base/SharedLibrary.h"

#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"

#include <array>
#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <sys/mman.h>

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

/// dlopen needs a path, so the plugin's binary is first written to a memfd.
const void *loadPlugin(std::span<const unsigned char> image, std::string_view need,
                       std::string advice, SharedLibrary::Scope scope) {
  FileDescriptor file(::memfd_create("kiln-plugin", MFD_CLOEXEC));
  if (file.get() < 0)
    throw failure("{}, which cannot be loaded: {}", need, std::strerror(errno));
  writeAll(file.get(), {reinterpret_cast<const char *>(image.data()), image.size()}, "a plugin");
  // Resolve /proc/self: a debugger opens the same path, and there it would mean the debugger.
  std::string path =
      std::filesystem::weakly_canonical("/proc/self/fd") / std::to_string(file.get());
  SharedLibrary library(std::array{path.c_str()}, need, std::move(advice), scope);
  // The dynamic loader identifies a library by its path, so the descriptor is leaked to keep a
  // later plugin from reusing its number.
  file.release();
  return library.find("kilnPlugin");
}

} // namespace kiln
