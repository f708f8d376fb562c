// Resolves target names, and lists the register tiles.
#include "compiler/backend/cpu/Target.h"

#include "runtime/base/Error.h"
#include "runtime/base/Spelling.h"
#include "runtime/device/Processor.h"

#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace mlir;

namespace kiln::cpu {

static constexpr uint8_t portableX86[] = {
#include "kernels/cpu/PortableX86.bc.inc"
};
static constexpr uint8_t portableArm[] = {
#include "kernels/cpu/PortableArm.bc.inc"
};
static constexpr uint8_t avx2[] = {
#include "kernels/cpu/Avx2.bc.inc"
};
static constexpr uint8_t avx512[] = {
#include "kernels/cpu/Avx512.bc.inc"
};
static constexpr uint8_t avx512Bf16[] = {
#include "kernels/cpu/Avx512Bf16.bc.inc"
};

/// The first tile set that the target can execute. The caches are those of the smallest current
/// server core with that instruction set.
static TileSet chooseTiles(const Target &target) {
  constexpr int64_t kib = 1024;
  const TileSet sets[] = {
      {"x86_64", {"avx512bf16"}, {avx512, avx512Bf16}, 16, 6, 64, 32 * kib, 1024 * kib, true},
      {"x86_64", {"avx512f"}, {avx512}, 16, 6, 64, 32 * kib, 1024 * kib},
      {"x86_64", {"avx2", "fma"}, {avx2}, 8, 6, 16, 32 * kib, 512 * kib},
      {"x86_64", {}, {portableX86}, 4, 4, 8, 32 * kib, 512 * kib},
      {"aarch64", {}, {portableArm}, 4, 4, 8, 64 * kib, 1024 * kib},
  };
  return *llvm::find_if(sets, [&](const TileSet &set) {
    return set.architecture == target.architecture &&
           llvm::all_of(set.features, [&](StringRef feature) { return target.has(feature); });
  });
}

/// The features that help Kiln's code. Leaving the others out lets an artifact run on more
/// machines.
static std::vector<std::string> keepUsefulFeatures(function_ref<bool(StringRef)> isAvailable) {
  std::vector<std::string> features;
  for (StringRef feature : {"sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "fma", "f16c",
                            "avx512f", "avx512dq", "avx512bw", "avx512vl", "avx512bf16"})
    if (isAvailable(feature))
      features.push_back(feature.str());
  return features;
}

/// LLVM lists a processor without the features that its others imply.
static llvm::StringMap<bool> getX86Features(StringRef processor) {
  SmallVector<StringRef> listed;
  llvm::X86::getFeaturesForCPU(processor, listed);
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
    if (!llvm::AArch64::parseCpu(name)) {
      std::vector<std::string> names{"host", "generic", "aarch64"};
      names.insert(names.end(), x86Names.begin(), x86Names.end());
      throw badInput("unknown --target '{}'. Did you mean '{}'?", name.str(),
                     nearestSpelling(name, names));
    }
    target.architecture = "aarch64";
    target.tuning = name;
  }
  target.tiles = chooseTiles(target);
  return target;
}

kernel::TargetAttr Target::describe(MLIRContext *context) const {
  return kernel::TargetAttr::get(context, tiles.lanes, tiles.rows, tiles.columns, tiles.l1,
                                 tiles.l2, tiles.hasBf16Dot);
}

} // namespace kiln::cpu
