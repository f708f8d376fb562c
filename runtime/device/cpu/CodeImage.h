// Loads generated code without the system's dynamic linker.
#pragma once

#include "runtime/device/Pages.h"
#include "runtime/device/cpu/KernelAbi.h"

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// An ELF shared object with no imports and no relocations, copied into executable memory.
class CodeImage {
public:
  /// `source` names the image in errors.
  CodeImage(std::span<const std::byte> elf, std::string_view source);

  /// The function at a virtual address of the image, which must lie in an executable segment.
  KernelFunction kernelAt(uint64_t address) const;

private:
  struct Range {
    uint64_t begin, end;
  };

  std::string sourceName;
  Pages memory;
  std::vector<Range> executable;
};

} // namespace kiln
