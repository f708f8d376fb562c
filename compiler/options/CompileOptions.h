// The flags of `kiln compile`, as the flag parser hands them to the driver. No stage of the
// compiler sees this struct: the driver resolves it into each stage's own settings
// (CompileSettings.h). A field is optional where the model, the target or a decision file supplies
// the default.
#pragma once

#include "runtime/io/data/DataOptions.h"
#include "runtime/io/hub/HubOptions.h"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

struct PrecisionRequest {
  /// The name of a precision, such as "bf16", or "auto".
  std::string name;
  /// The flag that asked for it: "--precision", "--bf16" or "--fp16".
  std::string flag;
};

/// A flag as an artifact records it.
struct GivenFlag {
  /// The canonical name, without dashes: "max_seq_length".
  std::string name;
  /// As JSON.
  std::string value;
};

/// --use_peft and the flags that shape its adapter.
struct LoraFlags {
  bool isOn = false;
  std::optional<int64_t> rank;
  std::optional<double> alpha, dropout;
  /// Empty for PEFT's default.
  std::vector<std::string> targets;
};

struct CompileOptions {
  bool inference = false;

  // The model. At least one of the first three is given.
  std::optional<std::string> modelNameOrPath;
  std::optional<std::string> configName;
  std::optional<std::filesystem::path> exportedProgram;
  bool trustRemoteCode = false;
  /// "a=1,b=2", or empty.
  std::string configOverrides;
  std::optional<std::string> tokenizerName;
  HubFlags hub;
  /// With aliases resolved: "squad", never "question-answering".
  std::optional<std::string> taskName;
  std::optional<int64_t> maxSeqLength;
  /// The user's claim that the tokenizer is uncased.
  std::optional<bool> doLowerCase;
  bool ignoreMismatchedSizes = false;
  uint64_t seed = 42;
  int64_t trainBatchSize = 8;
  int64_t evalBatchSize = 8;

  // For `kiln.optimize`.
  bool autograd = false;

  // A classifier's labels.
  std::optional<int64_t> numLabels;
  /// Either may be empty.
  std::filesystem::path trainFile;
  DatasetName dataset;
  DataOptions data;
  bool skipBadExamples = false;

  // Embeddings.
  std::optional<std::string> pooling;
  std::optional<bool> normalize;

  // The loss.
  std::optional<std::string> loss;
  double labelSmoothing = 0;

  // The defaults of decisions.
  LoraFlags lora;
  std::optional<PrecisionRequest> precision;
  std::optional<std::filesystem::path> calibrationFile;
  std::optional<int64_t> optLevel;
  std::optional<double> ckptRatio;
  bool gradientCheckpointing = false;
  std::optional<uint64_t> memoryBudget;
  std::optional<int64_t> tensorRanks;
  std::optional<int64_t> dataRanks;
  std::optional<bool> shardOptimizer;
  /// Paths, or the names of shipped files, in the order given.
  std::vector<std::string> decisionFiles;

  std::string target = "host";
  /// For tests: a file that replaces the hand-written kernels. Empty otherwise.
  std::string tileModel;

  /// From -o, or from --pef and --output-folder. Its directory may not exist yet.
  std::filesystem::path output;
  /// Given instead of `output`: a cache directory, in which a hash names the artifact.
  std::filesystem::path artifactCache;
  /// The caller's temporary directory, whose path is left out of the cache key.
  std::string scratchDir;
  bool embedWeights = true;
  std::optional<std::filesystem::path> dumpIr;

  /// The flags that were given, in a fixed order and without output paths.
  std::vector<GivenFlag> givenFlags;
};

} // namespace kiln
