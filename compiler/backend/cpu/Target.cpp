// Resolves target names into features and tiles.
#include "compiler/backend/cpu/Target.h"

#include "compiler/backend/cpu/MicrokernelTable.h"
#include "runtime/base/EditDistance.h"
#include "runtime/base/Error.h"
#include "runtime/pef/CpuFeatures.h"

#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace mlir;

namespace kiln::cpu {

/// The features that help Kiln's code. Leaving the others out lets an artifact run on more
/// machines.
static std::vector<std::string> keepUsefulFeatures(function_ref<bool(StringRef)> isAvailable) {
  std::vector<std::string> features;
  for (StringRef feature : {"sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "fma", "f16c",
                            "avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512bf16",
                            "avx512vnni", "avxvnni", "amx-tile", "amx-bf16", "amx-int8", "dotprod"})
    if (isAvailable(feature))
      features.push_back(feature.str());
  return features;
}

/// LLVM lists a processor without the features that its others imply.
static llvm::StringMap<bool> getX86Features(StringRef target) {
  SmallVector<StringRef> listed;
  llvm::X86::getFeaturesForCPU(target, listed);
  llvm::StringMap<bool> features;
  for (StringRef feature : listed) {
    features[feature] = true;
    llvm::X86::updateImpliedFeatures(feature, /*Enabled=*/true, features);
  }
  return features;
}

Target Target::named(StringRef name) {
  SmallVector<StringRef> x86Names;
  llvm::X86::fillValidCPUArchList(x86Names, /*Only64Bit=*/true);

  Target target{name.str(), std::string(hostArchitecture()), "generic"};
  if (name == "host") {
    target.name = target.tuning = llvm::sys::getHostCPUName();
    target.features = keepUsefulFeatures([](StringRef feature) { return hostHasFeature(feature); });
  } else if (llvm::is_contained(x86Names, name)) {
    target.architecture = "x86_64";
    target.tuning = name;
    llvm::StringMap<bool> all = getX86Features(name);
    target.features = keepUsefulFeatures([&](StringRef feature) { return all.lookup(feature); });
  } else if (name == "aarch64") {
    target.architecture = name;
  } else if (name != "generic") {
    std::optional<llvm::AArch64::CpuInfo> arm = llvm::AArch64::parseCpu(name);
    if (!arm) {
      std::vector<std::string> names{"host", "generic", "aarch64"};
      names.insert(names.end(), x86Names.begin(), x86Names.end());
      throw badInput("unknown --target '{}'. Did you mean '{}'?", name.str(),
                     closestMatch(name, names));
    }
    target.architecture = "aarch64";
    target.tuning = name;
    if (arm->getImpliedExtensions()[llvm::AArch64::AEK_DOTPROD])
      target.features = {"dotprod"};
  }
  target.microkernels = chooseMicrokernels(target);
  return target;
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
  llvm::erase_if(general, [](StringRef feature) {
    return feature.starts_with("amx") || feature.ends_with("vnni") || feature == "dotprod";
  });
  return general;
}

kernel::TargetAttr Target::describe(MLIRContext *context) const {
  Builder b(context);
  const std::array<Type, 3> elements{b.getF32Type(), b.getBF16Type(), b.getI8Type()};
  auto described = llvm::map_to_vector(microkernels.kernels, [&](const Microkernel &microkernel) {
    return kernel::MicrokernelAttr::get(
        context, microkernel.getSymbol(), elements[static_cast<size_t>(microkernel.element)],
        microkernel.rows, microkernel.group, microkernel.kUnit, microkernel.int8Form);
  });
  return kernel::TargetAttr::get(context, microkernels.lanes, microkernels.columns, microkernels.l2,
                                 described);
}

} // namespace kiln::cpu
