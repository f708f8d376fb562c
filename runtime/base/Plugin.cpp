// dlopen needs a path, so the plugin's binary is first written to a memfd.
#include "runtime/base/Plugin.h"

#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"

#include <sys/mman.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace kiln {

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
