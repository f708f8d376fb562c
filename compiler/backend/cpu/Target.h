// The processor that code is generated for.
#pragma once

#include "dialects/kernel/Kernel.h"

#include <string>
#include <vector>

namespace kiln::cpu {

/// The register tiles of one instruction set, with their shape and the caches that go with them.
struct TileSet {
  llvm::StringRef architecture;
  std::vector<llvm::StringRef> features;
  std::vector<llvm::ArrayRef<uint8_t>> bitcode;
  int64_t lanes, rows, columns, l1, l2;
  bool hasBf16Dot = false;
};

struct Target {
  /// Takes a value of --target. Throws for an unknown one.
  static Target named(llvm::StringRef name);

  bool has(llvm::StringRef feature) const { return llvm::is_contained(features, feature); }
  bool supportsFp16() const { return architecture == "aarch64" || has("f16c"); }
  kernel::TargetAttr describe(mlir::MLIRContext *context) const;

  std::string name;
  std::string architecture;
  /// The LLVM processor whose timings guide instruction selection.
  std::string tuning;
  /// All that the code may use beyond the architecture's baseline.
  std::vector<std::string> features;
  TileSet tiles;
};

} // namespace kiln::cpu
