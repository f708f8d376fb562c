// What the user asked of `kiln compile`. A field is optional where the model, the target or a
// decision file supplies the default.
#pragma once

#include "runtime/io/data/DataOptions.h"
#include "runtime/io/hub/HubFlags.h"

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

enum class Phase { Train, Inference };

enum class Precision { Fp32, Bf16, Fp16, Tf32, Int8 };
inline constexpr std::array precisionNames{"fp32", "bf16", "fp16", "tf32", "int8"};

/// A flag as an artifact remembers it.
struct GivenFlag {
  /// The canonical name, without dashes: "max_seq_length".
  std::string name;
  /// As JSON.
  std::string value;
};

struct CompileOptions {
  Phase phase = Phase::Train;

  // The model. At least one of the first two is given.
  std::optional<std::string> modelNameOrPath;
  std::optional<std::string> configName;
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

  // The defaults of decisions. Passes read the resolved Decisions instead.
  std::optional<Precision> precision;
  /// The flag that gave `precision`: "--precision", "--bf16" or "--fp16".
  std::string precisionFlag;
  /// --precision auto, which leaves `precision` to the compiler.
  bool choosesPrecision = false;
  std::optional<std::filesystem::path> calibrationFile;
  /// What calibration decided, as the text of a decision file that comes before the user's.
  std::string calibratedDecisions;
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
  /// For tests: a file that stands in for the hand-written kernels. Empty otherwise.
  std::string tileModel;

  /// From -o, or from --pef and --output-folder. Its directory may not exist yet.
  std::filesystem::path output;
  /// In place of `output`: the cache that chooses the artifact's name.
  std::filesystem::path artifactCache;
  /// A temporary directory of the caller's, whose name is no part of the cache's key.
  std::string scratchDir;
  bool embedWeights = true;
  std::optional<std::filesystem::path> dumpIr;

  /// The flags that were given, in a fixed order and without output paths.
  std::vector<GivenFlag> givenFlags;
};

} // namespace kiln
