// The one place where the compiler reads its flags.
#include "compiler/pipeline/CompileSettings.h"

namespace kiln {

/// Nothing for "auto".
static std::optional<Precision> findPrecision(const std::string &name) {
  const auto *found = llvm::find(precisionNames, name);
  if (found == precisionNames.end())
    return std::nullopt;
  return static_cast<Precision>(found - precisionNames.begin());
}

CompileSettings resolveSettings(const CompileOptions &options) {
  Phase phase = options.inference ? Phase::Inference : Phase::Train;
  CompileSettings settings;
  settings.sources = {.modelNameOrPath = options.modelNameOrPath,
                      .configName = options.configName,
                      .configOverrides = options.configOverrides,
                      .tokenizerName = options.tokenizerName,
                      .doLowerCase = options.doLowerCase,
                      .hub = options.hub,
                      .ignoreMismatchedSizes = options.ignoreMismatchedSizes,
                      .seed = options.seed};
  settings.exported = {.program = options.exportedProgram,
                       .autograd = options.autograd,
                       .trustsRemoteCode = options.trustRemoteCode};
  settings.trainingData = {.file = options.trainFile,
                           .dataset = options.dataset,
                           .format = options.data,
                           .hub = options.hub,
                           .skipBadExamples = options.skipBadExamples,
                           .numLabels = options.numLabels,
                           .ignoreMismatchedSizes = options.ignoreMismatchedSizes};
  settings.frontend = {.phase = phase,
                       .taskName = options.taskName,
                       .maxSeqLength = options.maxSeqLength,
                       .pooling = options.pooling,
                       .normalize = options.normalize,
                       .loss = pef::roleNamed<pef::BatchLoss>(options.loss.value_or("")),
                       .labelSmoothing = options.labelSmoothing,
                       .decodeBatchSize = options.evalBatchSize,
                       .embedsCheckpoint = options.modelNameOrPath && options.embedWeights};
  settings.decisions = {.phase = phase,
                        .optLevel = options.optLevel,
                        .ckptRatio = options.ckptRatio,
                        .gradientCheckpointing = options.gradientCheckpointing,
                        .memoryBudget = options.memoryBudget,
                        .tensorRanks = options.tensorRanks,
                        .dataRanks = options.dataRanks,
                        .shardOptimizer = options.shardOptimizer,
                        .files = options.decisionFiles};
  settings.lora = options.lora;
  if (options.precision) {
    settings.decisions.precision = findPrecision(options.precision->name);
    settings.decisions.precisionFlag = options.precision->flag;
  }
  // A layer that is sharded by row cannot be smoothed, and tensor parallelism has such layers.
  if (options.calibrationFile || (options.precision && options.precision->name == "auto"))
    settings.calibration = {.file = options.calibrationFile,
                            .format = options.data,
                            .allowSmoothing = options.tensorRanks.value_or(1) == 1};
  // Calibration runs the checkpoint's weights, even if the artifact does not get them.
  if (settings.calibration && options.modelNameOrPath)
    settings.frontend.embedsCheckpoint = true;
  settings.target = {.name = options.target, .standInFile = options.tileModel};
  settings.output = {.path = options.output,
                     .embedWeights = options.embedWeights,
                     .dumpIr = options.dumpIr,
                     .trainBatchSize = options.trainBatchSize,
                     .evalBatchSize = options.evalBatchSize,
                     .givenFlags = options.givenFlags};
  if (!options.artifactCache.empty())
    settings.cache = {.directory = options.artifactCache, .scratchDir = options.scratchDir};
  return settings;
}

} // namespace kiln
