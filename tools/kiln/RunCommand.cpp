// `kiln run` and `kiln tokenize`: converts their flags, including those of Hugging Face's Trainer,
// into the runtime's options. CommandLine has already validated each value by itself.
#include "runtime/base/Error.h"
#include "runtime/io/hub/HubOptions.h"
#include "runtime/tasks/Run.h"
#include "runtime/tasks/Tokenize.h"
#include "runtime/train/Gradients.h"
#include "runtime/train/TrainOptions.h"
#include "runtime/train/TrainRun.h"
#include "tools/flags/CommandLine.h"
#include "tools/flags/CompileFlags.h"
#include "tools/kiln/Commands.h"
#include "tools/kiln/FlagConflicts.h"
#include "tools/kiln/MeshCommand.h"

namespace kiln {

static void readStrategy(const CommandLine &line, std::string_view flag, Strategy &strategy) {
  if (auto name = line.get<std::string>(flag))
    strategy = name == "steps" ? Strategy::Steps : name == "epoch" ? Strategy::Epoch : Strategy::No;
}

static void readOptimizerFlags(const CommandLine &line, TrainOptions &options) {
  line.read("learning_rate", options.learningRate);
  if (auto name = line.get<std::string>("lr_scheduler_type"))
    options.lrSchedulerType = name == "linear"     ? LrSchedulerType::Linear
                              : name == "cosine"   ? LrSchedulerType::Cosine
                              : name == "constant" ? LrSchedulerType::Constant
                                                   : LrSchedulerType::ConstantWithWarmup;
  line.read("warmup_steps", options.warmupSteps);
  line.read("warmup_ratio", options.warmupRatio);
  line.read("adam_beta1", options.adam.beta1);
  line.read("adam_beta2", options.adam.beta2);
  line.read("adam_epsilon", options.adam.epsilon);
  line.read("weight_decay", options.adam.weightDecay);
  line.read("max_grad_norm", options.adam.maxGradNorm);
}

static void readLogEvalAndSaveFlags(const CommandLine &line, TrainOptions &options) {
  readStrategy(line, "logging_strategy", options.loggingStrategy);
  line.read("logging_steps", options.loggingSteps);
  line.read("logging_first_step", options.loggingFirstStep);
  std::vector<std::string> trackers;
  line.read("report_to", trackers);
  for (const std::string &tracker : trackers)
    if (tracker == "tensorboard" || tracker == "all")
      options.reportToTensorboard = true;
    else if (tracker != "none")
      warn(fmt::format("Kiln cannot report to '{:.80}'; --report_to takes tensorboard", tracker));

  line.read("eval_steps", options.evalSteps);
  if (options.evalSteps)
    options.evalStrategy = Strategy::Steps;
  readStrategy(line, "eval_strategy", options.evalStrategy);
  readStrategy(line, "save_strategy", options.saveStrategy);
  line.read("save_steps", options.saveSteps);
  line.read("save_total_limit", options.saveTotalLimit);
  line.read("load_best_model_at_end", options.loadBestModelAtEnd);
  line.read("metric_for_best_model", options.metricForBestModel);
  line.read("greater_is_better", options.greaterIsBetter);
  line.read("early_stopping_patience", options.earlyStoppingPatience);
  line.read("merge_adapter", options.mergeAdapter);
}

static TrainOptions trainOptionsFrom(const CommandLine &line) {
  TrainOptions options;
  line.read("b", options.perDeviceTrainBatchSize);
  line.read("per_device_train_batch_size", options.perDeviceTrainBatchSize);
  line.read("gradient_accumulation_steps", options.gradientAccumulationSteps);
  line.read("num_train_epochs", options.numTrainEpochs);
  line.read("max_steps", options.maxSteps);
  options.isSequential = line.get<std::string>("train_sampling_strategy") == "sequential";
  options.classWeights = line.getItems("class_weights");
  readOptimizerFlags(line, options);
  readLogEvalAndSaveFlags(line, options);

  std::string resume = line.get<std::string>("resume_from_checkpoint").value_or("False");
  options.resumeFromLatest = resume == "True" || resume == "true";
  if (!options.resumeFromLatest && resume != "False" && resume != "false")
    options.resumeFromCheckpoint = resume;
  line.read("overwrite_output_dir", options.overwriteOutputDir);
  return options;
}

static AnswerOptions answerOptionsFrom(const CommandLine &line) {
  AnswerOptions options;
  line.read("doc_stride", options.docStride);
  line.read("n_best_size", options.nBestSize);
  line.read("max_answer_length", options.maxAnswerLength);
  line.read("null_score_diff_threshold", options.nullScoreDiffThreshold);
  line.read("version_2_with_negative", options.version2WithNegative);
  return options;
}

static void readLossFlags(const CommandLine &line, RunOptions &options) {
  options.loss = pef::roleNamed<pef::BatchLoss>(line.get<std::string>("loss").value_or(""));
  constexpr Flag dimension{"matryoshka_dims", {FlagType::Integer, "N", 1, 1 << 20}};
  for (const std::string &item : line.getItems("matryoshka_dims"))
    options.matryoshkaDims.push_back(dimension.read(item));
}

RunOptions runOptionsFrom(const CommandLine &line) {
  RunOptions options;
  options.resources = resourcesFrom(line);

  line.read("model_name_or_path", options.modelNameOrPath);
  line.read("tokenizer_name", options.tokenizerName);
  options.hub = hubFlagsFrom(line);
  options.taskName = taskNameFrom(line).value_or("");
  options.glueTask = glueTaskFrom(line);
  line.read("max_seq_length", options.maxSeqLength);
  line.read("do_lower_case", options.doLowerCase);
  line.read("seed", options.seed);
  options.hasSeed = line.find("seed") != nullptr;
  line.read("ignore_mismatched_sizes", options.ignoreMismatchedSizes);
  options.data = dataOptionsFrom(line);
  options.dataset = datasetNameFrom(line);

  line.read("do_eval", options.doEval);
  line.read("do_predict", options.doPredict);
  line.read("data_dir", options.dataDir);
  line.read("train_file", options.trainFile);
  line.read("validation_split_percentage", options.validationSplitPercentage);
  line.read("max_train_samples", options.maxTrainSamples);
  line.read("validation_file", options.validationFile);
  line.read("test_file", options.testFile);
  line.read("output_dir", options.outputDir);
  line.read("skip_bad_examples", options.skipBadExamples);
  line.read("max_eval_samples", options.maxEvalSamples);
  line.read("max_predict_samples", options.maxPredictSamples);

  line.read("input", options.input);
  line.read("output", options.output);
  line.read("top_k", options.topK);
  line.read("aggregation_strategy", options.aggregationStrategy);
  line.read("prompt", options.prompt);
  line.read("prompt_name", options.promptName);
  line.read("dimensions", options.dimensions);
  line.read("pool", options.pool);
  line.read("num_beams", options.speech.numBeams);
  line.read("chunk_length_s", options.speech.chunkLengthS);
  line.read("resume", options.resume);
  line.read("input_tensors", options.inputTensors);
  line.read("output_tensors", options.outputTensors);
  line.read("mlm_probability", options.corpus.mlmProbability);
  line.read("line_by_line", options.corpus.lineByLine);
  line.read("block_size", options.corpus.blockSize);
  options.answers = answerOptionsFrom(line);
  if (line.getCommand() != Command::Run || line.isOn("do_train"))
    readLossFlags(line, options);
  return options;
}

/// Serializes the flags that affect the results. Flags that name files are left out, because the
/// files' contents are compared instead.
static std::string serializeOutputAffectingFlags(const CommandLine &line) {
  constexpr std::array excluded{"p",
                                "input",
                                "output",
                                "resume",
                                "threads",
                                "device",
                                "model_name_or_path",
                                "tokenizer_name",
                                "cache_dir"};
  Json given = Json::object();
  for (const Flag &flag : kilnFlags())
    if (const Json *value = line.find(flag.name()); value && flag.hasRole(InRun) &&
                                                    !flag.hasRole(OutputPath | HubAccess) &&
                                                    std::ranges::count(excluded, flag.name()) == 0)
      given[flag.name()] = *value;
  return given.dump(-1, ' ', false, Json::error_handler_t::replace);
}

static ExitStatus runOnRankZero(const CommandLine &line, const RunOptions &options) {
  if (line.find("p") && (line.find("pef") || line.find("output_folder")))
    warn("-p names the artifact, so --pef and --output_folder have no effect");
  rejectConflictingFlags(line, options.artifact);
  line.reportUnusedFlags();
  if (line.isOn("do_train"))
    return runTraining(options, trainOptionsFrom(line));
  return runInference(options, writeGradients);
}

ExitStatus runCommand(const CommandLine &line, std::span<const std::string> args) {
  RunOptions options = runOptionsFrom(line);
  options.answerFlags = serializeOutputAffectingFlags(line);
  options.hub.record = std::make_shared<SourceRecord>();
  std::optional<std::filesystem::path> named = line.find("p") ? std::nullopt : namedArtifact(line);
  options.artifact = named ? *named : artifactPath(line);
  return runAsRanks(options.artifact, line, args, [&](World *world) {
    options.world = world;
    return runOnRankZero(line, options);
  });
}

ExitStatus tokenizeCommand(const CommandLine &line) {
  TokenizeOptions options;
  line.read("tokenizer_name", options.tokenizerName);
  options.hub = hubFlagsFrom(line);
  line.read("input", options.input);
  line.read("output", options.output);
  options.data = dataOptionsFrom(line);
  line.read("do_lower_case", options.doLowerCase);
  return runTokenize(options);
}

} // namespace kiln
