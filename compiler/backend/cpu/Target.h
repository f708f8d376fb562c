// The CPU that code is generated for.
#pragma once

#include "compiler/backend/cpu/MicrokernelTable.h"

#include "llvm/ADT/StringSet.h"

namespace kiln::cpu {

/// CPU features, as LLVM spells them.
using FeatureSet = llvm::StringSet<>;

/// Returns all features of an x86 CPU that LLVM knows by name, and none for any other name.
FeatureSet getX86Features(llvm::StringRef cpu);

struct Target {
  /// Resolves the name of one CPU. Throws if it is unknown.
  static Target named(llvm::StringRef name);
  /// The target for the CPU that LLVM calls `cpu`, on which the features `usable` can be used. A
  /// virtual machine may offer fewer than the name implies.
  static Target withFeatures(llvm::StringRef architecture, llvm::StringRef cpu,
                             const FeatureSet &usable);

  bool has(llvm::StringRef feature) const { return llvm::is_contained(features, feature); }
  bool supportsFp16() const { return architecture == "aarch64" || has("f16c"); }
  /// Returns what the passes need to know of this target.
  kernel::TargetAttr describe(mlir::MLIRContext *context) const;
  /// Returns the features that generated code may use: all but those that only microkernels need.
  std::vector<std::string> getGeneralFeatures() const;
  /// Returns the general features, and those of the microkernels whose symbols are called.
  std::vector<std::string>
  getNeededFeatures(llvm::function_ref<bool(llvm::StringRef)> isCalled) const;

  std::string name;
  std::string architecture;
  /// The LLVM CPU whose timings guide instruction selection.
  std::string tuning;
  /// The features that the code may use beyond the architecture's baseline.
  std::vector<std::string> features;
  /// All features that the core is known to implement, usable or not. They identify its design.
  FeatureSet coreFeatures;
  /// At most one microkernel for each element type.
  MicrokernelSet microkernels;
};

} // namespace kiln::cpu
