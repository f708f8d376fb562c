// Gives bytes a path, for the readers and libraries that take one.
#pragma once

#include "runtime/base/Descriptor.h"

#include <string>
#include <string_view>

namespace kiln {

/// The file is in no folder, and vanishes with this or with the process.
class MemoryFile {
public:
  explicit MemoryFile(std::string_view bytes);

  std::string path() const { return "/proc/self/fd/" + std::to_string(descriptor.get()); }

private:
  Descriptor descriptor;
};

} // namespace kiln
