// Everything that a compile does differently for a CPU and for a GPU.
#pragma once

#include "compiler/decisions/Decisions.h"
#include "compiler/pipeline/Session.h"
#include "passes/Passes.h"
#include "runtime/pef/Program.h"

namespace kiln {

struct TargetSettings {
  /// A value of --target.
  std::string name = "host";
  /// For tests: an object file or bitcode that replaces the hand-written kernels. Otherwise empty.
  std::string standInFile;
  /// Keeps only the first variant that this machine runs, or else compiles for the host.
  bool isForTrial = false;
};

struct GrowthLimits {
  int64_t tokens = 0;
  /// The memory that the run may then take, in bytes, unless the user gives a budget.
  uint64_t memory = 0;
};

using PassRunner = llvm::function_ref<void(std::unique_ptr<mlir::Pass>)>;

class Target {
public:
  virtual ~Target() = default;

  /// The name by which the artifact knows this variant.
  virtual std::string getName() const = 0;
  /// Whether this machine's CPU has all of the target's features.
  virtual bool runsOnHost() const { return false; }

  /// Throws for a request that the target has no means to honour, and resolves each such default.
  virtual void checkRequest(OpDecisions &op, Phase phase) const = 0;
  virtual int64_t getDefaultTokenBudget(Phase phase) const = 0;
  /// The default for training an adapter on frozen weights.
  virtual int64_t getAdapterTokenBudget() const { return getDefaultTokenBudget(Phase::Train); }
  /// How far the default may grow to hold a whole batch in one call. By default it does not.
  virtual GrowthLimits getGrowthLimits(Phase /*phase*/) const { return {}; }
  /// The most windows in which a vocabulary's loss is computed.
  virtual int64_t getMaxLossWindows() const = 0;
  /// Whether a matmul is much slower unless the rows of its operands are aligned.
  virtual bool needsAlignedRows() const { return false; }
  /// The fastest floating-point precision that the target computes natively. The variants of an
  /// artifact agree on it, since it decides the type of some weights.
  virtual Precision getFastestFloat() const = 0;
  virtual bool isFasterInInt8() const { return false; }
  virtual bool isFasterInInt16() const { return false; }

  /// Runs the target's passes, which lower a graph to dispatches after `apply-precision`.
  virtual void formDispatches(mlir::ModuleOp module, PassRunner run, Phase phase,
                              const ProgramDecisions &decisions) const = 0;
  /// The alignment of every buffer's offset, in bytes.
  virtual int64_t getBufferAlignment() const = 0;

  /// Builds the loops of a plan's kernels, and adds the memory that they need to its tables.
  virtual mlir::OwningOpRef<mlir::ModuleOp> emitKernels(mlir::ModuleOp plan,
                                                        pef::ProgramT &program) const = 0;
  /// Compiles those loops into the Code segment, and records in the program the target that it
  /// requires.
  virtual std::string generateCode(Session &session, mlir::ModuleOp loops, pef::ProgramT &program,
                                   int optLevel) const = 0;

  /// Tells the user where a precision is slow, or another would be faster.
  virtual void remarkOnPrecision(llvm::function_ref<bool(Precision)> isUsed,
                                 bool wasChosen) const = 0;
};

/// The variants of an artifact, the fastest first. They lay out the weights in the same way.
using Targets = std::vector<std::unique_ptr<Target>>;

/// Each takes a value of --target, and throws for an unknown one. `standIn` is empty, or in tests
/// the object file or bitcode that takes the place of the hand-written kernels. `precisions` are
/// those that the model's ops request.
Targets createCpuTargets(llvm::StringRef list, llvm::ArrayRef<Precision> precisions = {},
                         const std::string &standIn = {});
std::unique_ptr<Target> createCudaTarget(llvm::StringRef name, std::string standIn = {});

} // namespace kiln
