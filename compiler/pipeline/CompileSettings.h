// The settings of every stage of a compile. Only the driver sees them together, and it hands each
// stage its own.
#pragma once

#include "compiler/calibration/Calibrate.h"
#include "compiler/frontend/Model.h"
#include "compiler/options/CompileOptions.h"
#include "compiler/pipeline/Sources.h"
#include "compiler/pipeline/Target.h"
#include "compiler/pipeline/TrainingData.h"

namespace kiln {

struct OutputSettings {
  /// The artifact to write. Its directory may not exist yet.
  std::filesystem::path path;
  bool embedWeights = true;
  /// A directory that receives the IR after each stage.
  std::optional<std::filesystem::path> dumpIr;
  /// The batch sizes of a run that gives none.
  int64_t trainBatchSize = 8, evalBatchSize = 8;
  /// Recorded in the artifact, for `kiln inspect`.
  std::vector<GivenFlag> givenFlags;
};

/// How a model's graph comes from PyTorch.
struct ExportSettings {
  /// A .pt2 file, which gives the graph and the weights.
  std::optional<std::filesystem::path> program;
  /// Builds the backward pass from the outputs' gradients, with no loss and no optimizer.
  bool autograd = false;
  /// Lets the exporter run the model's own Python code.
  bool trustsRemoteCode = false;
};

struct CacheSettings {
  std::filesystem::path directory;
  /// The caller's temporary directory, whose path is left out of the cache key.
  std::string scratchDir;
};

struct CompileSettings {
  SourceSettings sources;
  ExportSettings exported;
  TrainingDataSettings trainingData;
  /// A program that links the compiler may replace this, to compile a family of its own.
  std::function<Backbone(Config)> defineBackbone = kiln::defineBackbone;
  FrontendSettings frontend;
  DecisionSettings decisions;
  LoraFlags lora;
  /// Present if the compiler is to choose the precision, or to calibrate int8.
  std::optional<CalibrationSettings> calibration;
  TargetSettings target;
  OutputSettings output;
  /// Present if a cache chooses the output's path.
  std::optional<CacheSettings> cache;
};

/// Distributes the flags among the stages. It reads no file.
CompileSettings resolveSettings(const CompileOptions &options);

} // namespace kiln
