// Writes stages into the artifact's tables.
#include "compiler/backend/cuda/Stage.h"

#include "compiler/backend/cuda/Backend.h"

using namespace mlir;

namespace kiln::cuda {

Blocks Blocks::covering(Type tensor, int64_t rank, int64_t items, int64_t itemsPerBlock) {
  graph::RowsAttr rows;
  for (int64_t size : cast<RankedTensorType>(tensor).getShape().take_front(rank)) {
    if (ShapedType::isDynamic(size))
      rows = graph::getRows(tensor);
    else
      items *= size;
  }
  return rows ? Blocks{rows, items, itemsPerBlock}
              : exactly(llvm::divideCeil(items, itemsPerBlock));
}

/// Launches run one after another, so all share one workspace, at the end of the arena.
static pef::Argument addWorkspace(pef::ProgramT &program, ArrayRef<StagedKernel> kernels) {
  pef::BufferT workspace{.offset = llvm::alignTo(program.arena_bytes, bufferAlignment)};
  for (const StagedKernel &kernel : kernels)
    for (const Stage &stage : kernel.stages)
      workspace.size = std::max<uint64_t>(workspace.size, stage.workspaceBytes);
  workspace.shape = {static_cast<int64_t>(workspace.size / sizeof(float))};
  program.arena_bytes = workspace.offset + workspace.size;
  program.buffers.push_back(std::make_unique<pef::BufferT>(workspace));
  return {pef::ArgumentKind::Buffer, std::ssize(program.buffers) - 1};
}

static pef::LaunchT getStageLaunch(const pef::LaunchT &whole, const StagedKernel &kernel,
                                   const Stage &stage) {
  pef::LaunchT launch = whole;
  ArrayRef<pef::Argument> counts = ArrayRef(whole.arguments).take_back(kernel.spaces.size());
  for (const Blocks &blocks : stage.grid) {
    int64_t space = -1;
    if (blocks.rows)
      space = counts[llvm::find(kernel.spaces, blocks.rows) - kernel.spaces.begin()].value();
    launch.grid.emplace_back(space, blocks.multiplier, blocks.divisor);
  }
  if (stage.kernel.matmul) {
    launch.arguments.clear();
    for (unsigned operand : stage.operands)
      launch.arguments.push_back(whole.arguments[operand]);
  }
  auto stages = static_cast<double>(kernel.stages.size());
  launch.cost =
      std::make_unique<pef::Cost>(whole.cost->flops() / stages, whole.cost->bytes() / stages);
  return launch;
}

void expandStages(pef::ProgramT &program, ArrayRef<StagedKernel> kernels) {
  pef::Argument workspace = addWorkspace(program, kernels);
  std::vector<uint32_t> firstStages;
  program.kernels.clear();
  for (const StagedKernel &kernel : kernels) {
    firstStages.push_back(program.kernels.size());
    for (const Stage &stage : kernel.stages)
      program.kernels.push_back(std::make_unique<pef::KernelT>(stage.kernel));
  }

  for (const auto &entry : program.entry_points) {
    // The backward pass starts after all the stages of the launches before it.
    size_t forwardLaunches = entry->first_backward_launch;
    for (size_t position = 0; auto &whole : std::exchange(entry->launches, {})) {
      bool isForward = position++ < forwardLaunches;
      if (whole->collective) {
        entry->launches.push_back(std::move(whole));
        continue;
      }
      const StagedKernel &kernel = kernels[whole->kernel];
      if (isForward)
        entry->first_backward_launch += kernel.stages.size() - 1;
      for (auto [index, stage] : llvm::enumerate(kernel.stages)) {
        auto launch = std::make_unique<pef::LaunchT>(getStageLaunch(*whole, kernel, stage));
        launch->kernel = firstStages[whole->kernel] + index;
        if (stage.workspaceBytes != 0)
          launch->arguments.push_back(workspace);
        entry->launches.push_back(std::move(launch));
      }
    }
  }
}

} // namespace kiln::cuda
