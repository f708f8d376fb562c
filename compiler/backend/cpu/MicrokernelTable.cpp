// Embeds the object files of kernels/cpu/, and lists each microkernel in one row of a table.
#include "compiler/backend/cpu/MicrokernelTable.h"

#include "compiler/backend/cpu/Target.h"
#include "runtime/pef/CpuFeatures.h"

namespace kiln::cpu {

static constexpr uint8_t portable[] = {
#include "kernels/cpu/Portable.o.inc"
};
static constexpr uint8_t avx2[] = {
#include "kernels/cpu/Avx2.o.inc"
};
static constexpr uint8_t avxVnni[] = {
#include "kernels/cpu/AvxVnni.o.inc"
};
static constexpr uint8_t avx512[] = {
#include "kernels/cpu/Avx512.o.inc"
};
static constexpr uint8_t avx512Bf16[] = {
#include "kernels/cpu/Avx512Bf16.o.inc"
};
static constexpr uint8_t avx512Vnni[] = {
#include "kernels/cpu/Avx512Vnni.o.inc"
};
static constexpr uint8_t amx[] = {
#include "kernels/cpu/Amx.o.inc"
};
static constexpr uint8_t neon[] = {
#include "kernels/cpu/Neon.o.inc"
};
static constexpr uint8_t neonDot[] = {
#include "kernels/cpu/NeonDot.o.inc"
};

static bool hasSlowBf16Dot(const Target &target) {
  return isBf16DotSlow(
      [&](std::string_view feature) { return target.coreFeatures.contains(feature); });
}

/// Faster sets come first, and within a set the faster microkernels for an element type.
static std::vector<MicrokernelSet> listMicrokernelSets() {
  using enum MicrokernelElement;
  using enum kernel::Int8Form;
  constexpr int64_t kib = 1024;
  // A set is: architecture, lanes, columns, L2. The L2 size is that of the smallest current server
  // core that has the set.
  // A microkernel is: name, object file, features, element type, rows, group, K unit, int8 form.
  // clang-format off
  return {
      {"x86_64", 16, 64, 1024 * kib, {
          {"Avx512F32", avx512, {"avx512f", "avx512bw"}, F32, 6, 1, 8},
          {"AmxBf16", amx, {"amx-tile", "amx-bf16"}, Bf16, 32, 2, 32},
          {"Avx512Bf16", avx512Bf16, {"avx512bf16"}, Bf16, 6, 2, 8, {}, hasSlowBf16Dot},
          {"AmxI8", amx, {"amx-tile", "amx-int8"}, I8, 32, 4, 64},
          {"Avx512VnniI8", avx512Vnni, {"avx512vnni"}, I8, 6, 4, 32, U8S8},
          {"Avx512I8", avx512, {}, I8, 4, 4, 32, U8S8Acc16},
          {"Avx512VnniI16", avx512Vnni, {"avx512vnni"}, I16, 6, 2, 8},
          {"Avx512I16", avx512, {}, I16, 5, 2, 8}}},
      {"x86_64", 8, 16, 512 * kib, {
          {"Avx2F32", avx2, {"avx2", "fma"}, F32, 6, 1, 8},
          {"AvxVnniI8", avxVnni, {"avxvnni"}, I8, 6, 4, 32, U8S8},
          {"Avx2I8", avx2, {}, I8, 3, 4, 32, U8S8Acc16},
          {"AvxVnniI16", avxVnni, {"avxvnni"}, I16, 6, 2, 16},
          {"Avx2I16", avx2, {}, I16, 5, 2, 16}}},
      {"x86_64", 4, 8, 512 * kib, {
          {"PortableF32", portable, {}, F32, 4, 1, 8},
          {"PortableI8", portable, {}, I8, 4, 1, 32, S16S8},
          {"PortableI16", portable, {}, I16, 4, 1, 16}}},
      {"aarch64", 4, 16, 1024 * kib, {
          {"NeonF32", neon, {}, F32, 6, 1, 8},
          {"NeonDotI8", neonDot, {"dotprod"}, I8, 6, 4, 32},
          {"NeonI8", neon, {}, I8, 6, 1, 32, S16S8},
          {"NeonI16", neon, {}, I16, 6, 1, 8}}},
  };
  // clang-format on
}

const Microkernel *MicrokernelSet::find(MicrokernelElement element) const {
  auto found = std::ranges::find(kernels, element, &Microkernel::element);
  return found == kernels.end() ? nullptr : &*found;
}

void MicrokernelSet::widen() {
  if (std::exchange(columns, wideColumns) != wideColumns)
    for (Microkernel &microkernel : kernels)
      microkernel.isWidened = true;
}

MicrokernelSet chooseMicrokernels(const Target &target) {
  auto canExecute = [&](const Microkernel &microkernel) {
    return llvm::all_of(microkernel.features,
                        [&](llvm::StringRef name) { return target.has(name); });
  };
  MicrokernelSet set = *llvm::find_if(listMicrokernelSets(), [&](const MicrokernelSet &candidate) {
    return candidate.architecture == target.architecture && canExecute(candidate.kernels.front());
  });
  for (const Microkernel &microkernel : std::exchange(set.kernels, {})) {
    bool isSlow = microkernel.isSlowOn && microkernel.isSlowOn(target);
    if (canExecute(microkernel) && !isSlow && !set.find(microkernel.element))
      set.kernels.push_back(microkernel);
  }
  return set;
}

} // namespace kiln::cpu
