// What `kiln run` is asked to do. A field is its flag's name in camel case.
#pragma once

#include "runtime/engine/LoadOptions.h"
#include "runtime/io/data/DataOptions.h"
#include "runtime/pef/Program.h"

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace kiln {

/// How contexts are split into windows and how answers are chosen.
struct AnswerOptions {
  /// The number of context tokens that adjacent windows share.
  uint32_t docStride = 128;
  uint32_t nBestSize = 20;
  uint32_t maxAnswerLength = 30;
  double nullScoreDiffThreshold = 0;
  /// Allow "no answer", whatever the artifact's task.
  bool version2WithNegative = false;
};

/// How text becomes the examples of a language model.
struct CorpusOptions {
  double mlmProbability = 0.15;
  /// Each line is one example, truncated to the maximum length, and lines are not joined into
  /// blocks.
  bool lineByLine = false;
  /// The number of tokens in a block, if below the maximum length.
  std::optional<uint32_t> blockSize;
};

struct SpeechOptions {
  /// For Whisper. Overrides the generation config.
  std::optional<uint32_t> numBeams;
  /// For Wav2Vec2, the chunk length in seconds. With zero, audio is chunked only if it is too long
  /// for the artifact.
  double chunkLengthS = 0;
};

/// Where the pipelines of `transformers` differ from its scripts. No flag sets these.
struct PipelineOptions {
  /// Behave like the pipelines. Answer spans are chosen as in version 4.57, and a filled mask
  /// includes its whole `sequence`. Whisper defaults to five beams, and Wav2Vec2 chunks audio only
  /// on request.
  bool isOn = false;
  /// Answers are expanded to whole words.
  bool alignToWords = true;
  /// Entities with these tags are left out.
  std::vector<std::string> ignoreLabels = {"O"};
  /// If not empty, only these tokens may fill a mask.
  std::vector<std::string> targets;
};

/// An empty string or path, and an absent value, stand for a flag that was not given.
struct RunOptions : LoadOptions {
  /// The canonical name, such as "squad" or "fill-mask". It must be the artifact's task.
  std::string taskName;
  /// The GLUE task, such as "mrpc", if --task_name gave one. It chooses the metrics.
  std::string glueTask;

  DataOptions data;

  // The loss of an embedder or a reranker.
  pef::BatchLoss loss = pef::BatchLoss::None;
  std::vector<uint32_t> matryoshkaDims;

  // Data sets.
  bool doEval = false;
  bool doPredict = false;
  DatasetName dataset;
  std::filesystem::path dataDir;
  std::filesystem::path trainFile;
  std::filesystem::path validationFile;
  std::filesystem::path testFile;
  std::filesystem::path outputDir;
  bool skipBadExamples = false;
  std::optional<uint32_t> validationSplitPercentage;
  /// Set when resuming a checkpoint whose validation set was the start of the training file.
  bool holdsOutFirstRows = false;
  std::optional<uint64_t> maxTrainSamples;
  std::optional<uint64_t> maxEvalSamples;
  std::optional<uint64_t> maxPredictSamples;

  // Lines.
  /// "-" is standard input.
  std::filesystem::path input;
  std::filesystem::path output;
  std::optional<uint32_t> topK;
  bool resume = false;
  /// A canonical form of the flags that can change an answer. A resumed run must have the same.
  std::string answerFlags;

  // Tensors.
  std::filesystem::path inputTensors;
  std::filesystem::path outputTensors;

  std::string aggregationStrategy;
  std::optional<std::string> prompt, promptName;
  std::optional<uint32_t> dimensions;
  /// The most nonzero weights of a sparse embedding. No flag sets this.
  std::optional<uint32_t> maxActiveDims;
  /// An embedder gives the encoder's hidden state for each token. No flag sets this.
  bool wantsTokenEmbeddings = false;
  std::optional<bool> pool;
  AnswerOptions answers;
  CorpusOptions corpus;
  SpeechOptions speech;
  PipelineOptions pipeline;

  bool hasTrainingData() const {
    return !trainFile.empty() || !dataDir.empty() || !dataset.name.empty();
  }
};

} // namespace kiln
