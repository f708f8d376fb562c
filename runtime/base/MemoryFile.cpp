// An anonymous file of Linux.
#include "runtime/base/MemoryFile.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

namespace kiln {

MemoryFile::MemoryFile(std::string_view bytes) : descriptor(::memfd_create("kiln", MFD_CLOEXEC)) {
  if (descriptor.get() < 0)
    throw failure("cannot make a file in memory: {}", std::strerror(errno));
  writeAll(descriptor.get(), bytes, "a file in memory");
}

} // namespace kiln
