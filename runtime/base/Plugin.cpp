// Gives the image a path, as an anonymous file.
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
  Descriptor file(::memfd_create("kiln-plugin", MFD_CLOEXEC));
  if (file.get() < 0)
    throw failure("{}, which cannot be loaded: {}", need, std::strerror(errno));
  writeAll(file.get(), {reinterpret_cast<const char *>(image.data()), image.size()}, "a plug-in");
  // A debugger opens the same path, and to it /proc/self would be its own.
  std::string path =
      std::filesystem::weakly_canonical("/proc/self/fd") / std::to_string(file.get());
  SharedLibrary library(std::array{path.c_str()}, need, std::move(advice), scope);
  // The dynamic loader knows a library by its path, so no later plug-in may get this number.
  file.release();
  return library.find("kilnPlugin");
}

} // namespace kiln
