// Holds the list that CMakeLists.txt writes.
#include "compiler/decisions/ShippedFiles.h"

namespace kiln {

std::span<const ShippedFile> shippedDecisionFiles() {
  static constexpr ShippedFile files[] = {
#include "ShippedFiles.inc"
  };
  return files;
}

} // namespace kiln
