// Asks the CPU for its features, and the operating system whether it supports them.
#include "runtime/pef/CpuFeatures.h"

#include <algorithm>
#include <array>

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

constexpr auto x86Features = std::to_array<X86Feature>({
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
    {"amx-int8", 7, 0, Edx, 25, Tmm},
});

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
  return present;
}

constexpr std::string_view architectureName = "x86_64";
#elif defined(__aarch64__)
/// Linux on AArch64 always has NEON.
std::vector<std::string_view> detectFeatures() {
  if (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP)
    return {"neon", "dotprod"};
  return {"neon"};
}

constexpr std::string_view architectureName = "aarch64";
#else
#error "Kiln runs on x86-64 and AArch64"
#endif

} // namespace

std::string_view hostArchitecture() { return architectureName; }

std::vector<std::string_view> knownFeatures() {
  std::vector<std::string_view> names = {"neon", "dotprod"};
  for (const X86Feature &feature : x86Features)
    names.push_back(feature.name);
  return names;
}

bool hostHasFeature(std::string_view feature) {
  static const std::vector<std::string_view> present = detectFeatures();
  return std::ranges::find(present, feature) != present.end();
}

std::vector<std::string> missingFeatures(const pef::TargetT &target) {
  if (target.architecture == pef::cudaFeature)
    return {};
  if (target.architecture != hostArchitecture())
    return {target.architecture};
  std::vector<std::string> missing = target.features;
  std::erase_if(missing, hostHasFeature);
  return missing;
}

} // namespace kiln
