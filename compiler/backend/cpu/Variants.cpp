// Expands a list of targets, orders it for the loader, and makes all of them pack weights alike.
#include "compiler/backend/cpu/Variants.h"

#include "runtime/base/Error.h"

#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace llvm;

namespace kiln::cpu {

/// What `x86-64` stands for: a CPU for each choice of microkernels from AVX2 on, the oldest first.
static constexpr StringLiteral x86Family[] = {"x86-64-v3",   "alderlake", "x86-64-v4",
                                              "cascadelake", "znver4",    "sapphirerapids"};

/// The symbols of the microkernels that the model calls on this target.
static std::set<std::string> listCalled(const Target &target,
                                        ArrayRef<MicrokernelElement> elements) {
  std::set<std::string> symbols;
  for (const Microkernel &microkernel : target.microkernels.kernels)
    if (microkernel.element == MicrokernelElement::F32 ||
        is_contained(elements, microkernel.element))
      symbols.insert(microkernel.getSymbol());
  return symbols;
}

static std::vector<std::string> listNeeded(const Target &target,
                                           ArrayRef<MicrokernelElement> elements) {
  std::set<std::string> called = listCalled(target, elements);
  return target.getNeededFeatures([&](StringRef symbol) { return called.contains(symbol.str()); });
}

static std::vector<Target> expandName(StringRef name, ArrayRef<MicrokernelElement> elements) {
  if (name != "x86-64")
    return {Target::named(name)};
  std::vector<Target> members;
  std::set<std::set<std::string>> covered;
  for (StringRef cpu : x86Family)
    if (Target member = Target::named(cpu); covered.insert(listCalled(member, elements)).second)
      members.push_back(std::move(member));
  return members;
}

/// Takes the widest panel, the largest group and the largest K unit. A narrower microkernel has a
/// form for that panel, a smaller K unit divides the largest, and a microkernel without groups
/// reads a copy of each panel.
static void shareWeights(MutableArrayRef<Target> variants) {
  std::vector<SharedLayout> layouts;
  for (const Target &variant : variants)
    for (const Microkernel &microkernel : variant.microkernels.kernels) {
      auto found = std::ranges::find(layouts, microkernel.element, &SharedLayout::element);
      SharedLayout &layout =
          found == layouts.end() ? layouts.emplace_back(SharedLayout{microkernel.element}) : *found;
      layout.group = std::max(layout.group, microkernel.group);
      layout.kUnit = std::max(layout.kUnit, microkernel.kUnit);
      layout.isAcc16 |= microkernel.int8Form == kernel::Int8Form::U8S8Acc16;
    }
  bool haveOneWidth =
      all_equal(map_range(variants, [](const Target &each) { return each.microkernels.columns; }));
  for (Target &variant : variants) {
    variant.microkernels.sharedLayouts = layouts;
    if (!haveOneWidth)
      variant.microkernels.widen();
  }
}

std::vector<Target> resolveVariants(StringRef list, ArrayRef<MicrokernelElement> elements) {
  std::vector<Target> variants;
  for (StringRef name : split(list, ',')) {
    if (name.trim().empty())
      throw badInput("--target '{}' lists an empty name", list.str());
    for (Target &target : expandName(name.trim(), elements)) {
      auto equal = find_if(variants, [&](const Target &other) {
        return other.architecture == target.architecture &&
               listNeeded(other, elements) == listNeeded(target, elements);
      });
      if (equal == variants.end())
        variants.push_back(std::move(target));
      else if (equal->name != target.name)
        inform(fmt::format("{} and {} need the same CPU features for this model, so the variant "
                           "for {} serves both",
                           equal->name, target.name, equal->name));
    }
  }
  // The loader takes the first that runs, so a variant must precede those that need less.
  std::ranges::sort(variants, std::greater(), [&](const Target &variant) {
    return std::tuple(variant.architecture, variant.microkernels.lanes,
                      listNeeded(variant, elements).size(), variant.name);
  });
  if (variants.size() > 1)
    shareWeights(variants);
  return variants;
}

} // namespace kiln::cpu
