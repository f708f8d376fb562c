// What this machine's CPU can execute.
#pragma once

#include "runtime/pef/Program.h"

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

/// "x86_64" or "aarch64".
std::string_view hostArchitecture();

/// The value of KILN_MAX_CPU_ISA, which hides the instruction sets after the one that it names, or
/// an empty string.
std::string_view instructionSetLimit();

/// Whether the CPU has the feature, the operating system saves its registers, and the limit allows
/// it. Throws if the limit is unknown.
bool hostHasFeature(std::string_view feature);

using FeatureTest = std::function<bool(std::string_view)>;

/// Whether a core with these features multiplies bf16 pairs more slowly than fp32.
bool isBf16DotSlow(const FeatureTest &has);

/// What `target` needs and this machine lacks: its architecture, or else some of its features. A
/// GPU's target asks nothing of the CPU.
std::vector<std::string> missingFeatures(const pef::TargetT &target);

/// The index of the variant that suits a CPU of this machine's architecture: the first that it runs
/// at full speed, or else the one for which it lacks the least.
size_t chooseVariant(std::span<const pef::TargetT> variants,
                     const FeatureTest &has = hostHasFeature);

} // namespace kiln
