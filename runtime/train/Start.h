// Where a run starts, and whether its --output_dir can take what it will write.
#pragma once

#include "runtime/train/TrainerState.h"

namespace kiln {

class ModelFiles;
class OutputDirectory;

struct ResumePoint {
  std::filesystem::path directory;
  TrainerState state;
};

/// Finds the checkpoint to resume, if any. Throws if the run would overwrite what it may not, and
/// otherwise clears the directory of leftovers.
std::optional<ResumePoint> claimOutputDirectory(OutputDirectory &output,
                                                const TrainOptions &options);

/// How many times a rank's batch a step takes: once for each data rank, unless the run resumes
/// one that had the same flags on another mesh.
uint64_t chooseBatchRanks(const std::optional<ResumePoint> &point, uint64_t examplesPerRank,
                          uint64_t dataRanks);

/// Loads the checkpoint's tensors and returns its state. `fresh` describes the run that resumes.
TrainerState resumeFrom(ResumePoint point, const TrainerState &fresh, const ModelFiles &files,
                        const TrainOptions &options);

/// In bytes.
struct DiskUse {
  uint64_t model, checkpoint;
  /// The most checkpoints that the run will have added at one time.
  uint64_t checkpoints;
};

/// Throws unless `freeBytes` hold the model and one checkpoint, and warns unless they hold all.
void requireDiskSpace(const DiskUse &use, uint64_t freeBytes,
                      const std::filesystem::path &directory);

} // namespace kiln
