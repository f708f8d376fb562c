// The start of a training run: finding the checkpoint to resume, and checking --output_dir.
#pragma once

#include "runtime/train/TrainerState.h"

namespace kiln {

class ModelFiles;
class OutputDirectory;

struct ResumePoint {
  std::filesystem::path directory;
  TrainerState state;
};

/// Finds the checkpoint to resume, if any. Throws if the run would overwrite files without
/// permission, and otherwise removes the directory's temporary files.
std::optional<ResumePoint> claimOutputDirectory(OutputDirectory &output,
                                                const TrainOptions &options);

/// The number of per-rank batches in a step. That is the number of data ranks, unless the run
/// resumes one that had the same flags on another mesh.
uint64_t chooseBatchRanks(const std::optional<ResumePoint> &point, uint64_t examplesPerRank,
                          uint64_t dataRanks);

/// Loads the checkpoint's tensors and returns its state. `current` describes the resuming run.
TrainerState resumeFrom(ResumePoint point, const TrainerState &current, const ModelFiles &files,
                        const TrainOptions &options);

/// In bytes.
struct DiskUse {
  uint64_t model, checkpoint;
  /// The maximum number of new checkpoints that the run will have on disk at once.
  uint64_t checkpoints;
};

/// Throws if `freeBytes` cannot hold the model and one checkpoint, and warns if it cannot hold all
/// the checkpoints.
void requireDiskSpace(const DiskUse &use, uint64_t freeBytes,
                      const std::filesystem::path &directory);

} // namespace kiln
