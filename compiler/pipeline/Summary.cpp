// Prints the summary of a compile.
#include "compiler/pipeline/Summary.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/io/model/Description.h"
#include "runtime/pef/Sharding.h"

namespace kiln {

static void printMemory(Phase phase, const pef::ProgramT &program, const Decisions &decisions) {
  std::string weights = approximateByteSize(program.weights_bytes);
  std::string arena = approximateByteSize(program.arena_bytes);
  int64_t tokens = *decisions.program.tokenBudget.value;
  if (phase == Phase::Inference) {
    fmt::print("  memory  {} of weights, and {} for each stream of {} tokens\n", weights, arena,
               tokens);
    return;
  }
  auto isRecomputed = [](const OpDecisions &op) {
    return op.site.kind == OpKind::Attention && op.recompute.value;
  };
  fmt::print("  memory  {} in all: {} of weights, {} of gradients and moments, {} of activations\n",
             approximateByteSize(pef::memoryUse(program, 1)), weights,
             approximateByteSize(program.state_bytes), arena);
  fmt::print("  steps   run in micro-batches of up to {} tokens, with {} layers recomputed\n",
             tokens, llvm::count_if(decisions.ops, isRecomputed));
}

void adviseOnPrecision(const Target &target, const Decisions &decisions, bool wasChosen) {
  auto isUsed = [&](Precision precision) {
    return llvm::any_of(decisions.ops,
                        [&](const OpDecisions &op) { return op.precision.value == precision; });
  };
  target.remarkOnPrecision(isUsed, wasChosen);
}

void printSummary(const std::filesystem::path &path, uint64_t fileBytes,
                  std::span<const Variant> variants, std::span<const TokenizerFile> tokenizer,
                  Phase phase, const Decisions &decisions) {
  const pef::ProgramT &program = variants.front().program;
  fmt::print("{}: {} for {}, {}\n", escapeControls(path.string()), program.model->architecture,
             phase == Phase::Train ? "training" : "inference", approximateByteSize(fileBytes));
  for (const auto &[label, text] : formatDescription(program, tokenizer))
    fmt::print("  {:<7} {}\n", label, escapeControls(text));
  for (const Variant &variant : variants) {
    const pef::TargetT &needs = *variant.program.target;
    fmt::print("  target  {} ({}), which needs {}\n", needs.name, needs.architecture,
               needs.features.empty() ? "no extension" : llvm::join(needs.features, " "));
  }
  if (pef::rankCount(program) > 1)
    fmt::print("  mesh    {}; the memory is each rank's\n", pef::formatMesh(program));
  printMemory(phase, program, decisions);
}

} // namespace kiln
