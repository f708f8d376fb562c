// Prints the summary of a compile.
#include "compiler/pipeline/Summary.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"

namespace kiln {

static void remarkOnPrecision(const CompileOptions &options, const Decisions &decisions,
                              const cpu::Target &target) {
  auto isUsed = [&](Precision precision) {
    return llvm::any_of(decisions.ops,
                        [&](const OpDecisions &op) { return op.precision.value == precision; });
  };
  auto remarkEmulated = [&](std::string_view name) {
    inform(fmt::format("{0} has no {1} arithmetic: values are stored in {1} and computed in fp32",
                       target.name, name));
  };
  if (isUsed(Precision::Fp16))
    remarkEmulated("fp16");
  if (isUsed(Precision::Bf16) && !target.tiles.hasBf16Dot)
    remarkEmulated("bf16");
  if (!isUsed(Precision::Bf16) && target.tiles.hasBf16Dot && !options.precision)
    inform(fmt::format("{} multiplies bf16 natively, so --bf16 may be faster", target.name));
}

void printSummary(const CompileOptions &options, const pef::ProgramT &program, uint64_t fileBytes,
                  const Decisions &decisions, const cpu::Target &target) {
  remarkOnPrecision(options, decisions, target);
  fmt::print("{}: {} for {}, {}\n", options.output.string(), program.model->architecture,
             options.phase == Phase::Train ? "training" : "inference",
             approximateByteSize(fileBytes));
  fmt::print("  target  {} ({}), which needs {}\n", target.name, target.architecture,
             target.features.empty() ? "no extension" : llvm::join(target.features, " "));
  fmt::print("  memory  {} of weights, and {} for each stream of {} tokens\n",
             approximateByteSize(program.weights_bytes), approximateByteSize(program.arena_bytes),
             *decisions.program.tokenBudget.value);
}

} // namespace kiln
