// Which microkernels a CPU gets, also when a virtual machine hides some of its features.
#include "compiler/backend/cpu/Target.h"

#include "llvm/TargetParser/X86TargetParser.h"

#include <gmock/gmock.h>

namespace kiln::cpu {
namespace {

using llvm::StringRef;
using testing::ElementsAre;
using testing::UnorderedElementsAre;

llvm::SmallVector<std::string> getChosenNames(StringRef cpu) {
  return llvm::map_to_vector(Target::named(cpu).microkernels.kernels,
                             [](const Microkernel &chosen) { return chosen.name.str(); });
}

/// The CPU as a virtual machine shows it that hides every feature with one of these prefixes.
Target hiding(StringRef cpu, llvm::ArrayRef<StringRef> prefixes) {
  FeatureSet all = getX86Features(cpu), usable;
  for (StringRef feature : all.keys())
    if (llvm::none_of(prefixes, [&](StringRef prefix) { return feature.starts_with(prefix); }))
      usable.insert(feature);
  return Target::withFeatures("x86_64", cpu, usable);
}

bool multipliesBf16(const Target &target) {
  return target.microkernels.find(MicrokernelElement::Bf16) != nullptr;
}

TEST(Selection, TakesTheFastestMicrokernelForEachElementType) {

  EXPECT_THAT(getChosenNames("x86-64"), ElementsAre("PortableF32", "PortableI8", "PortableI16"));
  EXPECT_THAT(getChosenNames("x86-64-v3"), ElementsAre("Avx2F32", "Avx2I8", "Avx2I16"));
  EXPECT_THAT(getChosenNames("alderlake"), ElementsAre("Avx2F32", "AvxVnniI8", "AvxVnniI16"));
  EXPECT_THAT(getChosenNames("x86-64-v4"), ElementsAre("Avx512F32", "Avx512I8", "Avx512I16"));
  EXPECT_THAT(getChosenNames("znver4"),
              ElementsAre("Avx512F32", "Avx512Bf16", "Avx512VnniI8", "Avx512VnniI16"));
  EXPECT_THAT(getChosenNames("sapphirerapids"),
              ElementsAre("Avx512F32", "AmxBf16", "AmxI8", "Avx512VnniI16"));
  EXPECT_THAT(getChosenNames("aarch64"), ElementsAre("NeonF32", "NeonI8", "NeonI16"));
  EXPECT_THAT(getChosenNames("neoverse-n1"), ElementsAre("NeonF32", "NeonDotI8", "NeonI16"));
}

TEST(Selection, RejectsTheBf16DotProductOnlyWhereItIsSlowAndAmxIsHidden) {
  llvm::SmallVector<StringRef> cpus;
  llvm::X86::fillValidCPUArchList(cpus, /*Only64Bit=*/true);
  std::vector<std::string> slow;
  for (StringRef cpu : cpus) {
    Target whole = Target::named(cpu);
    EXPECT_EQ(multipliesBf16(whole), whole.has("avx512bf16")) << cpu.str();
    if (multipliesBf16(whole) && !multipliesBf16(hiding(cpu, {"amx"})))
      slow.push_back(cpu.str());
  }
  EXPECT_THAT(slow, UnorderedElementsAre("sapphirerapids", "emeraldrapids", "graniterapids",
                                         "graniterapids-d"));
}

TEST(Selection, RecognizesASlowCoreByItsNameOrByItsFeatures) {
  EXPECT_FALSE(multipliesBf16(hiding("sapphirerapids", {"amx", "avx512fp16"})));

  FeatureSet features = getX86Features("sapphirerapids");
  features.erase("amx-tile");
  EXPECT_FALSE(multipliesBf16(Target::withFeatures("x86_64", "generic", features)));
}

TEST(Selection, KeepsTheBf16DotProductOnAnAmdCoreWithFp16) {
  FeatureSet features = getX86Features("znver5");
  features.insert("avx512fp16");
  EXPECT_TRUE(multipliesBf16(Target::withFeatures("x86_64", "generic", features)));
}

} // namespace
} // namespace kiln::cpu
