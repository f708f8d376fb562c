// The steps of a compile that are specific to an NVIDIA GPU.
#include "compiler/backend/cuda/Backend.h"
#include "compiler/backend/cuda/Ptx.h"
#include "compiler/pipeline/Target.h"
#include "passes/Passes.h"
#include "runtime/base/Error.h"
#include "runtime/pef/Sharding.h"

#include <fmt/ranges.h>

namespace kiln {
namespace {

constexpr auto architectures =
    std::to_array<cuda::Architecture>({{75}, {80}, {86}, {89}, {90}, {90, /*hasWarpgroups=*/true}});
/// The first compute capability with bf16, TensorFloat-32 and asynchronous copies.
constexpr int ampere = 80;

class CudaTarget : public Target {
public:
  CudaTarget(cuda::Architecture architecture, std::string standIn)
      : architecture(architecture), name("cuda:" + architecture.getName()),
        standIn(std::move(standIn)) {}

  std::string getName() const override { return name; }

  void checkRequest(OpDecisions &op, Phase /*phase*/) const override {
    for (const Decision<Precision> &type : {op.precision, op.residual})
      if (capability < ampere && (type.value == Precision::Bf16 || type.value == Precision::Tf32))
        throw badInput("{}: the target {} has neither bf16 nor tf32. Use fp16, or --target "
                       "cuda:sm_80",
                       type.origin, name);
    if (op.precision.value == Precision::Int16)
      throw badInput("{}: only CPUs have int16. Use fp16, bf16 or tf32 on the target {}",
                     op.precision.origin, name);
    if (op.precision.value == Precision::Int8 || !op.smoothing.value.empty())
      throw badInput("{}: only CPUs have int8 and its smoothing. Use fp16 or bf16 on the target {}",
                     op.smoothing.stated ? op.smoothing.origin : op.precision.origin, name);
    if (op.site.kind == OpKind::Linear) {
      require(op, op.layout, "layout", WeightLayout::RowMajor, "cuBLASLt reads plain rows");
      require(op, op.tile, "tile", CacheTile(), "cuBLASLt chooses its own tiles");
    }
  }

  Precision getFastestFloat() const override {
    return capability < ampere ? Precision::Fp16 : Precision::Bf16;
  }

  /// Enough rows for a matmul to fill the largest devices several times over.
  int64_t getDefaultTokenBudget(Phase /*phase*/) const override { return 8192; }

  /// Beyond twice the default, the cost of a call is already negligible. The memory is three
  /// quarters of what the smallest usual GPU of this capability has: an H100, an A30, or an RTX.
  GrowthLimits getGrowthLimits(Phase phase) const override {
    uint64_t gibibytes = capability >= 90 ? 60 : capability == ampere ? 18 : 6;
    return phase == Phase::Train ? GrowthLimits{16384, gibibytes << 30} : GrowthLimits();
  }

  /// Each window reads and writes the vocabulary's whole gradient, which takes as long as the
  /// arithmetic of about 300 rows.
  int64_t getMaxLossWindows() const override { return 4; }

  bool needsAlignedRows() const override { return true; }

  void formDispatches(mlir::ModuleOp /*module*/, PassRunner run, Phase phase,
                      const ProgramDecisions &decisions) const override {
    bool optimizes = decisions.optLevel.value > 0;
    run(createUseTensorCores({.maxHeadSize = capability < ampere ? 64 : 128}));
    run(createAddSelfCheck());
    run(createLowerToLinalg());
    if (decisions.tensorRanks.value > 1)
      run(createNarrowCollectives());
    run(createFoldEpilogues());
    run(createHoistWeights({.keepMasters = phase == Phase::Train}));
    if (phase == Phase::Train) {
      run(createSaveSoftmax());
      run(createKeepRoundedWeights());
    }
    run(createFormDispatches({.fuseRows = optimizes, .fuseColumnSums = true, .foldedOnly = true}));
    run(createNarrowResiduals());
    if (optimizes)
      run(createBatchDispatches());
  }

  int64_t getBufferAlignment() const override { return cuda::bufferAlignment; }

  mlir::OwningOpRef<mlir::ModuleOp> emitKernels(mlir::ModuleOp plan,
                                                pef::ProgramT &program) const override {
    return cuda::emitKernels(plan, program, architecture);
  }

  std::string generateCode(Session &session, mlir::ModuleOp loops, pef::ProgramT &program,
                           int optLevel) const override {
    session.dump(loops, "gpu");
    session.check(cuda::lowerToNvvm(loops));
    session.dump(loops, "nvvm");
    std::string ptx = cuda::compilePtx(loops, standIn.empty() ? cuda::getDeviceLibrary() : standIn,
                                       architecture, optLevel);
    session.dump(ptx, "kernels.ptx");

    program.required_features.emplace_back(pef::cudaFeature);
    if (pef::indexOf(program.entry_points, pef::EntryRole::RoundWeights))
      program.required_features.emplace_back(pef::roundedWeightsFeature);
    if (pef::hasMatmulActivation(program))
      program.required_features.emplace_back(pef::matmulActivationFeature);
    if (pef::hasNarrowCollective(program))
      program.required_features.emplace_back(pef::narrowCollectivesFeature);
    program.target = std::make_unique<pef::TargetT>();
    program.target->name = name;
    program.target->architecture = pef::cudaFeature;
    program.target->features = {architecture.getName()};
    program.target->compute_capability = capability;
    return ptx;
  }

  void remarkOnPrecision(llvm::function_ref<bool(Precision)> isUsed,
                         bool wasChosen) const override {
    if (!wasChosen && !isUsed(Precision::Bf16) && !isUsed(Precision::Fp16))
      inform(fmt::format("fp32 does not use the tensor cores of {}, so {} may be much faster", name,
                         capability < ampere ? "--fp16" : "--bf16"));
  }

private:
  /// Gives a setting the only value that this target has. Throws if a file states another.
  template <typename T>
  void require(const OpDecisions &op, Decision<T> &decision, std::string_view key, T actual,
               std::string_view reason) const {
    if (decision.value == actual)
      return;
    if (decision.stated)
      throw badInput("{}: {} cannot be honoured for {} on the target {}, because {}",
                     decision.origin, key, op.site.path, name, reason);
    decision.resolve(actual, reason);
  }

  cuda::Architecture architecture;
  int capability = architecture.capability;
  std::string name;
  std::string standIn;
};

} // namespace

std::unique_ptr<Target> createCudaTarget(llvm::StringRef name, std::string standIn) {
  std::vector<std::string> names;
  for (cuda::Architecture architecture : architectures)
    if (name == names.emplace_back("cuda:" + architecture.getName()))
      return std::make_unique<CudaTarget>(architecture, std::move(standIn));
  throw badInput(
      "unknown --target '{}'. The GPU targets are {}, and each but the last also runs on "
      "later devices",
      name.str(), fmt::join(names, ", "));
}

} // namespace kiln
