// What this machine's CPU can execute.
#pragma once

#include "runtime/pef/Program.h"

#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// "x86_64" or "aarch64".
std::string_view hostArchitecture();

/// Every feature that Target.features may list, as LLVM spells them.
std::vector<std::string_view> knownFeatures();

/// Whether the CPU has the feature and the operating system saves its registers.
bool hostHasFeature(std::string_view feature);

/// What `target` needs and this machine lacks: its architecture, or else some of its features. A
/// GPU's target asks nothing of the CPU.
std::vector<std::string> missingFeatures(const pef::TargetT &target);

} // namespace kiln
