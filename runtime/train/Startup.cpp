// These checks run before the first step, when a mistake has not yet cost hours.
#include "runtime/train/Startup.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/train/ModelFiles.h"
#include "runtime/train/OutputDirectory.h"

namespace kiln {

namespace fs = std::filesystem;

std::optional<ResumePoint> claimOutputDirectory(OutputDirectory &output,
                                                const TrainOptions &options) {
  std::vector<uint64_t> steps = output.checkpointSteps();
  fs::path from = options.resumeFromLatest && !steps.empty()
                      ? output.checkpoint(steps.back())
                      : fs::path(options.resumeFromCheckpoint);
  std::optional<ResumePoint> point;
  if (!from.empty())
    point = {from, TrainerState::load(from)};

  // A run that was killed before its first checkpoint may have left logs, but no model and no
  // results.
  std::error_code ignored;
  bool continuesHere = point ? fs::equivalent(from / "..", output.path(), ignored)
                             : options.resumeFromLatest && !output.findModelOrResult();
  if (!options.overwriteOutputDir && !continuesHere && !output.isEmpty())
    throw badInput("--output_dir '{}' is not empty{}; choose another, or give "
                   "--overwrite_output_dir{}",
                   output.path().string(),
                   options.resumeFromLatest ? ", and holds no checkpoint to resume" : "",
                   steps.empty() || point ? "" : ", or --resume_from_checkpoint True to continue");
  output.removeTemporaryFiles();
  if (options.overwriteOutputDir)
    output.markStale(point && continuesHere ? point->state.step : 0);

  if (options.resumeFromLatest && !point)
    inform(fmt::format("'{}' holds no checkpoint, so training starts from scratch",
                       output.path().string()));
  if (!options.overwriteOutputDir && !steps.empty() &&
      steps.back() > (point ? point->state.step : 0))
    warn(fmt::format("'{}' is from an earlier run, and --resume_from_checkpoint True will choose "
                     "it until this run reaches that step",
                     output.checkpoint(steps.back()).string()));
  return point;
}

uint64_t chooseBatchRanks(const std::optional<ResumePoint> &point, uint64_t examplesPerRank,
                          uint64_t dataRanks) {
  if (!point || point->state.batchRanks == dataRanks)
    return dataRanks;
  uint64_t earlier = examplesPerRank * point->state.batchRanks;
  if (point->state.recipe.value(globalBatchKey, Json()) != earlier)
    return dataRanks;
  inform(fmt::format("'{}' was trained on another mesh, so each step keeps its {} examples",
                     point->directory.string(), earlier));
  return point->state.batchRanks;
}

TrainerState resumeFrom(ResumePoint point, const TrainerState &current, const ModelFiles &files,
                        const TrainOptions &options) {
  TrainerState &state = point.state;
  requireSameRecipe(state.recipe, current.recipe, point.directory);
  if (BestCheckpoint &best = state.best; best.step > 0) {
    // The checkpoints may have been moved together.
    fs::path beside = (point.directory / ".." / OutputDirectory::checkpointName(best.step));
    if (beside = beside.lexically_normal(); fs::is_directory(beside))
      best.directory = beside;
    if (options.loadBestModelAtEnd && !fs::is_directory(best.directory))
      throw badInput("--load_best_model_at_end needs '{}', the best checkpoint so far; put it back",
                     best.directory);
  }
  files.loadModel(point.directory);
  // The model that the run was given may also be the checkpoint itself.
  if (!state.startingWeights.empty() && state.startingWeights != current.startingWeights &&
      files.hashWeights() != current.startingWeights)
    throw badInput("cannot resume from '{}', whose run started from other weights; give the same "
                   "artifact and --model_name_or_path, or train into another --output_dir",
                   point.directory.string());
  files.loadMoments(point.directory);
  if (std::exchange(state.arithmetic, current.arithmetic) != current.arithmetic)
    warn(fmt::format("'{}' was trained with another artifact, so this run will not match an "
                     "uninterrupted one bit for bit",
                     point.directory.string()));
  inform(fmt::format("resuming from '{}'", point.directory.string()));
  return std::move(state);
}

void requireDiskSpace(const DiskUse &use, uint64_t freeBytes, const fs::path &directory) {
  uint64_t required = use.model + (use.checkpoints > 0 ? use.checkpoint : 0);
  if (freeBytes < required)
    throw badInput("the disk of --output_dir '{}' has {} free, and {} {}; make room, or choose "
                   "another directory",
                   directory.string(), approximateByteSize(freeBytes),
                   use.checkpoints > 0 ? "the model and one checkpoint take" : "the model takes",
                   approximateByteSize(required));
  if (uint64_t fitting = (freeBytes - use.model) / use.checkpoint; fitting < use.checkpoints)
    warn(fmt::format(
        "the disk of --output_dir '{}' has room for {} of the {} checkpoints that this "
        "run will hold at once, at {} each; make room, lower --save_total_limit or "
        "raise --save_steps",
        directory.string(), fitting, use.checkpoints, approximateByteSize(use.checkpoint)));
}

} // namespace kiln
