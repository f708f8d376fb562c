// The files of human_decisions/compiler_configs, which the build embeds in the compiler.
#pragma once

#include <span>
#include <string_view>

namespace kiln {

struct ShippedFile {
  std::string_view name;
  std::string_view text;
};

std::span<const ShippedFile> shippedDecisionFiles();

} // namespace kiln
