// Asks the CPU for its features, and the operating system whether it supports them.
#include "runtime/pef/CpuFeatures.h"

#include "runtime/base/Error.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#ifdef __x86_64__
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#else
#include <sys/auxv.h>
#endif

namespace kiln {
namespace {

enum CpuidRegister { Eax, Ebx, Ecx, Edx };

/// The bits of XCR0 that say that the operating system saves a register file.
enum SavedState : uint32_t { Always = 0, Ymm = 0x06, Zmm = 0xe6, Tmm = 0x60000 };

struct X86Feature {
  std::string_view name;
  uint32_t leaf, subleaf;
  CpuidRegister word;
  int bit;
  SavedState state;
};

[[maybe_unused]] constexpr auto x86Features = std::to_array<X86Feature>({
    {"sse3", 1, 0, Ecx, 0, Always},       {"ssse3", 1, 0, Ecx, 9, Always},
    {"sse4.1", 1, 0, Ecx, 19, Always},    {"sse4.2", 1, 0, Ecx, 20, Always},
    {"popcnt", 1, 0, Ecx, 23, Always},    {"avx", 1, 0, Ecx, 28, Ymm},
    {"avx2", 7, 0, Ebx, 5, Ymm},          {"fma", 1, 0, Ecx, 12, Ymm},
    {"f16c", 1, 0, Ecx, 29, Ymm},         {"bmi", 7, 0, Ebx, 3, Always},
    {"bmi2", 7, 0, Ebx, 8, Always},       {"lzcnt", 0x80000001, 0, Ecx, 5, Always},
    {"movbe", 1, 0, Ecx, 22, Always},     {"avx512f", 7, 0, Ebx, 16, Zmm},
    {"avx512dq", 7, 0, Ebx, 17, Zmm},     {"avx512cd", 7, 0, Ebx, 28, Zmm},
    {"avx512bw", 7, 0, Ebx, 30, Zmm},     {"avx512vl", 7, 0, Ebx, 31, Zmm},
    {"avx512bf16", 7, 1, Eax, 5, Zmm},    {"avx512vnni", 7, 0, Ecx, 11, Zmm},
    {"avx512vbmi", 7, 0, Ecx, 1, Zmm},    {"avx512vbmi2", 7, 0, Ecx, 6, Zmm},
    {"avx512bitalg", 7, 0, Ecx, 12, Zmm}, {"avx512vpopcntdq", 7, 0, Ecx, 14, Zmm},
    {"avx512ifma", 7, 0, Ebx, 21, Zmm},   {"avx512fp16", 7, 0, Edx, 23, Zmm},
    {"avxvnni", 7, 1, Eax, 4, Ymm},       {"gfni", 7, 0, Ecx, 8, Always},
    {"amx-tile", 7, 0, Edx, 24, Tmm},     {"amx-bf16", 7, 0, Edx, 22, Tmm},
    {"amx-int8", 7, 0, Edx, 25, Tmm},     {"sse4a", 0x80000001, 0, Ecx, 6, Always},
});

/// A value of KILN_MAX_CPU_ISA, and the prefixes of the features that it is the first to allow.
struct InstructionSet {
  std::string_view name;
  std::array<std::string_view, 3> prefixes;
};

#ifdef __x86_64__
/// All zeros for a leaf that the CPU lacks.
std::array<uint32_t, 4> cpuid(uint32_t leaf, uint32_t subleaf) {
  std::array<uint32_t, 4> words{};
  __get_cpuid_count(leaf, subleaf, &words[Eax], &words[Ebx], &words[Ecx], &words[Edx]);
  return words;
}

uint32_t savedState() {
  if (!(cpuid(1, 0)[Ecx] & bit_OSXSAVE))
    return 0;
  uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  // Linux saves AMX's registers only for a process that has asked it to.
  constexpr int requestPermission = 0x1023, tileData = 18;
  if ((low & Tmm) == Tmm && ::syscall(SYS_arch_prctl, requestPermission, tileData) != 0)
    low &= ~Tmm;
  return low;
}

std::vector<std::string_view> detectFeatures() {
  uint32_t saved = savedState();
  std::vector<std::string_view> present;
  for (const X86Feature &feature : x86Features)
    if ((saved & feature.state) == feature.state &&
        (cpuid(feature.leaf, feature.subleaf)[feature.word] >> feature.bit & 1))
      present.push_back(feature.name);
  constexpr uint32_t avx10Leaf = 0x24, versionMask = 0xff;
  if ((cpuid(avx10Leaf, 0)[Ebx] & versionMask) >= 2)
    present.emplace_back("avx10.2");
  return present;
}

constexpr std::string_view architectureName = "x86_64";
constexpr auto instructionSets = std::to_array<InstructionSet>({
    {"sse4", {}},
    {"avx2", {"avx", "fma", "f16c"}},
    {"avx2_vnni", {"avxvnni"}},
    {"avx512", {"avx512"}},
    {"avx512_vnni", {"avx512vnni"}},
    {"avx512_bf16", {"avx512bf16"}},
    {"amx", {"amx"}},
});
#elif defined(__aarch64__)
/// Linux on AArch64 always has NEON.
std::vector<std::string_view> detectFeatures() {
  if (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
    return {"neon", "dotprod"};
  return {"neon"};
}

constexpr std::string_view architectureName = "aarch64";
constexpr auto instructionSets =
    std::to_array<InstructionSet>({{"neon", {}}, {"dotprod", {"dotprod"}}});
#else
#error "Kiln runs on x86-64 and AArch64"
#endif

std::vector<std::string_view> detectAllowedFeatures() {
  std::vector<std::string_view> present = detectFeatures(), names;
  if (instructionSetLimit().empty())
    return present;
  const auto *limit =
      std::ranges::find(instructionSets, instructionSetLimit(), &InstructionSet::name);
  if (limit == instructionSets.end()) {
    std::ranges::transform(instructionSets, std::back_inserter(names), &InstructionSet::name);
    throw badInput("KILN_MAX_CPU_ISA is '{:.80}', and must be one of {}", instructionSetLimit(),
                   fmt::join(names, ", "));
  }
  for (const InstructionSet &hidden : std::span(limit + 1, instructionSets.end()))
    for (std::string_view prefix : hidden.prefixes)
      std::erase_if(present, [&](std::string_view feature) {
        return !prefix.empty() && feature.starts_with(prefix);
      });
  return present;
}

std::vector<std::string> findMissing(const pef::TargetT &target, const FeatureTest &has) {
  if (target.architecture == pef::cudaFeature)
    return {};
  if (target.architecture != architectureName)
    return {target.architecture};
  std::vector<std::string> missing = target.features;
  std::erase_if(missing, has);
  return missing;
}

} // namespace

std::string_view hostArchitecture() { return architectureName; }

std::string_view instructionSetLimit() {
  const char *limit = std::getenv("KILN_MAX_CPU_ISA");
  return limit ? limit : "";
}

bool hostHasFeature(std::string_view feature) {
  static const std::vector<std::string_view> present = detectAllowedFeatures();
  return std::ranges::find(present, feature) != present.end();
}

/// Intel's cores from Sapphire Rapids to Granite Rapids issue one `vdpbf16ps` in the time of four
/// FMAs, which is half the fp32 rate. That matters when a virtual machine hides their AMX. They are
/// the Intel cores that have AVX512-FP16 but not yet AVX10.2, whose rate is not known.
bool isBf16DotSlow(const FeatureTest &has) {
  // LLVM records no vendor for a CPU name, but all of AMD's designs have SSE4a and none of Intel's.
  bool isIntel = !has("sse4a");
  return isIntel && has("avx512fp16") && !has("avx10.2");
}

std::vector<std::string> missingFeatures(const pef::TargetT &target) {
  return findMissing(target, hostHasFeature);
}

size_t chooseVariant(std::span<const pef::TargetT> variants, const FeatureTest &has) {
  auto getDrawbacks = [&](const pef::TargetT &variant) {
    auto needs = [&](std::string_view feature) {
      return std::ranges::count(variant.features, feature) > 0;
    };
    // A slow bf16 dot product loses to plain AVX-512, but not to narrower vectors.
    bool isSlow = needs("avx512bf16") && !needs("amx-tile") && isBf16DotSlow(has);
    return std::tuple(variant.architecture != architectureName, findMissing(variant, has).size(),
                      !needs("avx512f"), isSlow);
  };
  return std::ranges::min_element(variants, {}, getDrawbacks) - variants.begin();
}

} // namespace kiln
