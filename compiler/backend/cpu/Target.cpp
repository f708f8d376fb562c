// Resolves a target's name into CPU features and microkernels.
#include "compiler/backend/cpu/Target.h"

#include "runtime/base/EditDistance.h"
#include "runtime/base/Error.h"
#include "runtime/pef/CpuFeatures.h"

#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace mlir;

namespace kiln::cpu {

// The features that speed up Kiln's code. Ignoring all others lets an artifact run on more CPUs.

/// Generated code may use these.
static constexpr StringLiteral generalFeatures[] = {
    "sse3", "ssse3",   "sse4.1",   "sse4.2",   "avx",      "avx2",      "fma",
    "f16c", "avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512bf16"};
/// An artifact requires one of these only if it calls a microkernel that does.
static constexpr StringLiteral microkernelFeatures[] = {"avx512vnni", "avxvnni",  "amx-tile",
                                                        "amx-bf16",   "amx-int8", "dotprod"};

static auto getUsefulFeatures() {
  return llvm::concat<const StringLiteral>(generalFeatures, microkernelFeatures);
}

static SmallVector<StringRef> listX86Cpus() {
  SmallVector<StringRef> names;
  llvm::X86::fillValidCPUArchList(names, /*Only64Bit=*/true);
  return names;
}

FeatureSet getX86Features(StringRef cpu) {
  SmallVector<StringRef> listed;
  if (llvm::is_contained(listX86Cpus(), cpu))
    llvm::X86::getFeaturesForCPU(cpu, listed);
  // LLVM's list for a CPU omits the features that the listed ones imply.
  llvm::StringMap<bool> features;
  for (StringRef feature : listed) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
  }
  return {llvm::from_range, features.keys()};
}

/// The runtime decides on the features that code may use, since it is what checks them when it
/// loads the artifact. LLVM supplies the rest, which only identify the core.
static FeatureSet getHostFeatures() {
  FeatureSet features;
  for (const auto &[feature, isPresent] : llvm::sys::getHostCPUFeatures())
    if (isPresent && !llvm::is_contained(getUsefulFeatures(), feature))
      features.insert(feature);
  for (StringRef feature : getUsefulFeatures())
    if (hostHasFeature(feature))
      features.insert(feature);
  return features;
}

Target Target::withFeatures(StringRef architecture, StringRef cpu, const FeatureSet &usable) {
  Target target{.name = cpu.str(), .architecture = architecture.str(), .tuning = cpu.str()};
  for (StringRef feature : getUsefulFeatures())
    if (usable.contains(feature))
      target.features.push_back(feature.str());
  target.coreFeatures = getX86Features(cpu);
  target.coreFeatures.insert_range(usable.keys());
  target.microkernels = chooseMicrokernels(target);
  return target;
}

Target Target::named(StringRef name) {
  if (name == "host")
    return withFeatures(hostArchitecture(), llvm::sys::getHostCPUName(), getHostFeatures());
  if (name == "generic")
    return withFeatures(hostArchitecture(), name, {});
  if (name == "aarch64") {
    Target baseline = withFeatures(name, "generic", {});
    baseline.name = name;
    return baseline;
  }
  SmallVector<StringRef> x86Cpus = listX86Cpus();
  if (llvm::is_contained(x86Cpus, name))
    return withFeatures("x86_64", name, getX86Features(name));
  if (std::optional<llvm::AArch64::CpuInfo> arm = llvm::AArch64::parseCpu(name)) {
    bool hasDot = arm->getImpliedExtensions()[llvm::AArch64::AEK_DOTPROD];
    return withFeatures("aarch64", name, hasDot ? FeatureSet{"dotprod"} : FeatureSet());
  }

  std::vector<std::string> names{"host", "generic", "aarch64"};
  names.insert(names.end(), x86Cpus.begin(), x86Cpus.end());
  throw badInput("unknown --target '{}'. Did you mean '{}'?", name.str(),
                 closestMatch(name, names));
}

std::vector<std::string> Target::getNeededFeatures(function_ref<bool(StringRef)> isCalled) const {
  std::vector<std::string> needed = getGeneralFeatures();
  for (const Microkernel &microkernel : microkernels.kernels)
    for (StringRef feature : microkernel.features)
      if (isCalled(microkernel.getSymbol()) && has(feature) && !llvm::is_contained(needed, feature))
        needed.push_back(feature.str());
  return needed;
}

std::vector<std::string> Target::getGeneralFeatures() const {
  std::vector<std::string> general = features;
  llvm::erase_if(
      general, [](StringRef feature) { return llvm::is_contained(microkernelFeatures, feature); });
  return general;
}

kernel::TargetAttr Target::describe(MLIRContext *context) const {
  Builder b(context);
  const std::array<Type, 4> elements{b.getF32Type(), b.getBF16Type(), b.getI8Type(),
                                     b.getI16Type()};
  auto described = llvm::map_to_vector(microkernels.kernels, [&](const Microkernel &microkernel) {
    return kernel::MicrokernelAttr::get(
        context, microkernel.getSymbol(), elements[static_cast<size_t>(microkernel.element)],
        microkernel.rows, microkernel.group, microkernel.kUnit, microkernel.int8Form);
  });
  auto shared = llvm::map_to_vector(microkernels.sharedLayouts, [&](const SharedLayout &layout) {
    return kernel::SharedLayoutAttr::get(context, elements[static_cast<size_t>(layout.element)],
                                         layout.group, layout.kUnit, layout.isAcc16);
  });
  return kernel::TargetAttr::get(context, microkernels.lanes, microkernels.columns, microkernels.l2,
                                 described, shared);
}

} // namespace kiln::cpu
