// The processor that code is generated for.
#pragma once

#include "dialects/kernel/Kernel.h"

#include <string>
#include <vector>

namespace kiln::cpu {

enum class MicrokernelElement { F32, Bf16, I8 };

/// A function of kernels/cpu/, as #kernel.tile describes it.
struct Microkernel {
  llvm::StringRef name;
  llvm::ArrayRef<uint8_t> objectFile;
  std::vector<llvm::StringRef> features;
  MicrokernelElement element;
  int64_t rows, group, kUnit;
  kernel::Int8Form int8Form = kernel::Int8Form::S8S8;
  /// The processors on which the tile of fp32 is faster, even after widening its operands.
  std::vector<llvm::StringRef> slowOn;

  std::string getSymbol() const { return "kilnMicrokernel" + name.str(); }
};

/// The tiles that share a width of panel, with the cache that goes with them.
struct MicrokernelSet {
  llvm::StringRef architecture;
  int64_t lanes, columns, l2;
  /// That of fp32 comes first.
  std::vector<Microkernel> kernels;

  /// The first for this element, or null.
  const Microkernel *find(MicrokernelElement element) const;
};

struct Target {
  /// Takes a value of --target. Throws for an unknown one.
  static Target named(llvm::StringRef name);

  bool has(llvm::StringRef feature) const { return llvm::is_contained(features, feature); }
  bool supportsFp16() const { return architecture == "aarch64" || has("f16c"); }
  kernel::TargetAttr describe(mlir::MLIRContext *context) const;
  /// The features that generated code may use: all but those that only a tile does.
  std::vector<std::string> getGeneralFeatures() const;
  /// Those, and the features of the tiles whose symbols are called.
  std::vector<std::string>
  getNeededFeatures(llvm::function_ref<bool(llvm::StringRef)> isCalled) const;

  std::string name;
  std::string architecture;
  /// The LLVM processor whose timings guide instruction selection.
  std::string tuning;
  /// All that the code may use beyond the architecture's baseline.
  std::vector<std::string> features;
  /// Those that the target can execute, one for each element.
  MicrokernelSet microkernels;
};

} // namespace kiln::cpu
