// The table of all microkernels, and the choice among them for a CPU.
#pragma once

#include "dialects/kernel/Kernel.h"

#include <string>
#include <vector>

namespace kiln::cpu {

struct Target;

enum class MicrokernelElement { F32, Bf16, I8, I16 };

/// A function of kernels/cpu/. #kernel.microkernel documents the fields that passes see.
struct Microkernel {
  llvm::StringRef name;
  llvm::ArrayRef<uint8_t> objectFile;
  /// The CPU features that it needs, beyond those of its set's fp32 microkernel.
  std::vector<llvm::StringRef> features;
  MicrokernelElement element;
  int64_t rows, group, kUnit;
  kernel::Int8Form int8Form = kernel::Int8Form::S8S8;
  /// If set, tells the CPUs on which it is faster to widen the operands and multiply in fp32.
  bool (*isSlowOn)(const Target &) = nullptr;
  /// Stands for the form of the function that reads panels of `MicrokernelSet::wideColumns`.
  bool isWidened = false;

  std::string getSymbol() const {
    return "kilnMicrokernel" + name.str() + (isWidened ? "Wide" : "");
  }
};

/// How several targets pack the weights that they share. See #kernel.shared_layout.
struct SharedLayout {
  MicrokernelElement element;
  int64_t group = 1, kUnit = 1;
  bool isAcc16 = false;
};

/// The microkernels of one vector width. They all read panels of the same number of columns.
struct MicrokernelSet {
  /// The widest panel of any set. Every other set can be widened to it.
  static constexpr int64_t wideColumns = 64;

  llvm::StringRef architecture;
  /// The floats in a vector register, the columns in a panel, and the bytes in a core's L2 cache.
  int64_t lanes, columns, l2;
  /// The fp32 microkernel comes first.
  std::vector<Microkernel> kernels;
  /// Empty unless the weights are shared with other targets.
  std::vector<SharedLayout> sharedLayouts;

  /// Returns the first microkernel for this element type, or null.
  const Microkernel *find(MicrokernelElement element) const;
  /// Switches to the microkernels that read panels of `wideColumns`.
  void widen();
};

/// Returns the widest set that `target` can execute, reduced to the fastest microkernel for each
/// element type.
MicrokernelSet chooseMicrokernels(const Target &target);

} // namespace kiln::cpu
