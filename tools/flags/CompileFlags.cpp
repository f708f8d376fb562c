// Checks how the flags of a compile combine, and records those that affect the artifact.
#include "tools/flags/CompileFlags.h"

#include "runtime/base/ByteSize.h"
#include "runtime/base/Error.h"
#include "runtime/io/data/Table.h"

namespace kiln {

std::optional<PrecisionRequest> requestedPrecision(const CommandLine &line) {
  std::optional<PrecisionRequest> request;
  if (auto name = line.get<std::string>("precision"))
    request = {*name, "--precision"};
  for (const char *name : {"bf16", "fp16"}) {
    if (!line.isOn(name))
      continue;
    if (request && request->name != name)
      throw badInput("--{} contradicts {}, which asks for {}; give only one of them", name,
                     request->flag, request->name);
    request = {name, dashed(name)};
  }
  return request;
}

std::optional<std::filesystem::path> namedArtifact(const CommandLine &line) {
  std::optional<std::string> name = line.get<std::string>("pef");
  std::optional<std::string> directory = line.get<std::string>("output_folder");
  if (!name && directory)
    throw badInput("--output_folder needs --pef NAME, the artifact's name in that directory");
  if (!name)
    return std::nullopt;
  if (name->find('/') != std::string::npos || name == "." || name == "..")
    throw badInput("--pef takes a name, not the path '{}'; `compile` takes a path with -o, and "
                   "`run` with -p",
                   *name);
  return std::filesystem::path(directory.value_or("")) / *name / (*name + ".pef");
}

static std::filesystem::path artifactToWrite(const CommandLine &line) {
  std::optional<std::filesystem::path> named = namedArtifact(line);
  std::optional<std::string> path = line.get<std::string>("o");
  if (named.has_value() == path.has_value())
    throw badInput("give either -o FILE or --pef NAME, to say where the artifact goes");
  std::filesystem::path output = named ? *named : std::filesystem::path(*path);
  if (std::error_code error; !output.has_filename() || std::filesystem::is_directory(output, error))
    throw badInput("'{}' is a directory; give the artifact a file name", output.string());
  return output;
}

HubFlags hubFlagsFrom(const CommandLine &line) {
  HubFlags flags;
  line.read("revision", flags.revision);
  line.read("subfolder", flags.subfolder);
  line.read("cache_dir", flags.cacheDir);
  line.read("local_files_only", flags.localFilesOnly);
  if (std::optional<std::string> token = line.get<std::string>("token")) {
    std::optional<bool> truth = parseBoolFlag(*token);
    flags.token = truth ? HubFlags::Token(*truth) : HubFlags::Token(*token);
  }
  return flags;
}

std::vector<std::string> hubAccessWords(const CommandLine &line) {
  std::vector<std::string> words;
  if (std::optional<std::string> token = line.get<std::string>("token"))
    words.push_back("--token=" + *token);
  if (line.isOn("local_files_only"))
    words.emplace_back("--local_files_only=True");
  return words;
}

std::string glueTaskFrom(const CommandLine &line) {
  constexpr std::array names{"cola", "sst2", "mrpc", "stsb", "qqp", "mnli", "qnli", "rte", "wnli"};
  std::string name = line.get<std::string>("task_name").value_or("");
  return std::ranges::count(names, name) > 0 ? name : "";
}

/// The column of tags that a task name of run_ner.py stands for, or empty.
static std::string tagColumnFrom(const CommandLine &line) {
  std::string name = line.get<std::string>("task_name").value_or("");
  return name == "pos" || name == "chunk" ? name + "_tags" : "";
}

std::optional<std::string> taskNameFrom(const CommandLine &line) {
  if (!glueTaskFrom(line).empty())
    return "text-classification";
  return tagColumnFrom(line).empty() ? line.get<std::string>("task_name") : "token-classification";
}

static void readModelFlags(const CommandLine &line, CompileOptions &options) {
  line.read("model_name_or_path", options.modelNameOrPath);
  line.read("config_name", options.configName);
  if (!options.modelNameOrPath && !options.configName && !line.find("exported_program"))
    throw badInput("give --model_name_or_path, a checkpoint's directory or hub name, "
                   "--config_name for randomly initialized weights, or --exported_program");
  line.read("config_overrides", options.configOverrides);
  line.read("tokenizer_name", options.tokenizerName);
  options.hub = hubFlagsFrom(line);
  options.taskName = taskNameFrom(line);
  // The default of run_glue.py.
  constexpr int64_t glueLength = 128;
  if (!glueTaskFrom(line).empty())
    options.maxSeqLength = glueLength;
  line.read("max_seq_length", options.maxSeqLength);
  line.read("do_lower_case", options.doLowerCase);
  line.read("ignore_mismatched_sizes", options.ignoreMismatchedSizes);
  line.read("seed", options.seed);
  line.read("b", options.trainBatchSize);
  line.read("b", options.evalBatchSize);
  line.read("per_device_train_batch_size", options.trainBatchSize);
  line.read("per_device_eval_batch_size", options.evalBatchSize);
}

/// Whether the flag is given, and is not a switch that is off.
static bool isRequested(const CommandLine &line, std::string_view flag) {
  const Json *value = line.find(flag);
  return value && *value != false;
}

static void readExportFlags(const CommandLine &line, CompileOptions &options) {
  line.read("exported_program", options.exportedProgram);
  line.read("trust_remote_code", options.trustRemoteCode);
  line.read("autograd", options.autograd);

  if (options.exportedProgram)
    for (const char *flag : {"trust_remote_code", "ignore_mismatched_sizes"})
      if (isRequested(line, flag))
        throw badInput("{} cannot apply to --exported_program, whose graph and weights are fixed; "
                       "drop the flag",
                       dashed(flag));
  if (options.modelNameOrPath || options.configName) {
    if (options.autograd)
      throw badInput("--autograd is for an --exported_program with no task; drop the flag");
    return;
  }
  for (const char *flag :
       {"config_overrides", "tokenizer_name", "revision", "subfolder", "task_name", "do_lower_case",
        "num_labels", "pooling", "normalize", "calibration_file", "dataset_name", "train_file",
        "text_column_names", "label_column_name", "encoding", "delimiter", "skip_bad_examples",
        "loss", "label_smoothing_factor"})
    if (isRequested(line, flag))
      throw badInput("{} is for a model with a task, and --exported_program alone has none. Drop "
                     "the flag, or add --model_name_or_path",
                     dashed(flag));
  if (options.autograd && (options.inference || !line.isOn("no_weights")))
    throw badInput("--autograd needs --no_weights, and contradicts --inference");
  if (!options.autograd && !options.inference)
    throw badInput("--exported_program alone has no loss to train with. Add --inference, or add "
                   "--model_name_or_path for its task, or train the module with kiln.optimize");
}

/// Refuses format flags that no given data file can use. A command without data files accepts them,
/// because scripts pass the same flags to every command.
static void refuseIdleDataFlags(const CommandLine &line) {
  bool hasFile = false, hasText = false, hasDelimited = false;
  for (const char *flag :
       {"input", "train_file", "validation_file", "test_file", "calibration_file"})
    if (std::optional<std::string> path = line.get<std::string>(flag)) {
      hasFile = true;
      FileFormat format = formatOf({*path});
      hasText |= isText(format);
      hasDelimited |= isText(format) && !isJson(format);
    }
  for (auto [flag, isUsed] :
       {std::pair{"encoding", hasText}, {"delimiter", hasDelimited}, {"header", hasDelimited}})
    if (line.find(flag) && hasFile && !isUsed && !line.find("dataset_name") &&
        !line.find("data_dir"))
      throw badInput("{} has no meaning for the format of these data files; drop the flag",
                     dashed(flag));
}

DataOptions dataOptionsFrom(const CommandLine &line) {
  refuseIdleDataFlags(line);
  DataOptions options;
  std::string names = line.get<std::string>("text_column_names").value_or("");
  for (std::string_view name : splitAt(names, ','))
    options.textColumns.emplace_back(name);
  if (options.textColumns.size() > 2)
    throw badInput("--text_column_names takes one column or a pair, not {}",
                   options.textColumns.size());
  options.labelColumn = line.get<std::string>("label_column_name").value_or(tagColumnFrom(line));
  line.read("encoding", options.encoding);
  line.read("header", options.header);
  if (std::optional<std::string> delimiter = line.get<std::string>("delimiter")) {
    if (delimiter == "tab" || delimiter == "\\t")
      delimiter = "\t";
    if (delimiter->size() != 1 || delimiter->find_first_of("\"\r\n") == 0)
      throw badInput(
          "--delimiter takes one ASCII character other than a quote, or `tab`, not '{:.80}'",
          *delimiter);
    options.delimiter = delimiter->front();
  }
  return options;
}

DatasetName datasetNameFrom(const CommandLine &line) {
  DatasetName dataset;
  line.read("dataset_name", dataset.name);
  line.read("dataset_config_name", dataset.config);
  dataset.preferredConfig = glueTaskFrom(line);
  bool readsData = line.getCommand() == Command::Compile
                       ? !line.isOn("inference")
                       : line.isOn("do_train") || line.isOn("do_eval") || line.isOn("do_predict");
  auto isGiven = [&](const char *flag) { return line.find(flag) != nullptr; };
  if (!dataset.preferredConfig.empty() && readsData &&
      std::ranges::none_of(
          std::array{"dataset_name", "train_file", "validation_file", "test_file", "data_dir"},
          isGiven))
    dataset.name = "nyu-mll/glue";
  if (dataset.preferredConfig == "mnli" && !dataset.name.empty())
    dataset.splitSuffix = "_matched";
  if (dataset.name.empty() && !dataset.config.empty())
    throw badInput("--dataset_config_name needs --dataset_name");
  if (!dataset.name.empty() && line.find("data_dir"))
    throw badInput("--dataset_name and --data_dir both name the data; give only one of them");
  return dataset;
}

static void readHeadFlags(const CommandLine &line, CompileOptions &options) {
  line.read("num_labels", options.numLabels);
  line.read("train_file", options.trainFile);
  options.dataset = datasetNameFrom(line);
  options.data = dataOptionsFrom(line);
  line.read("skip_bad_examples", options.skipBadExamples);
  line.read("pooling", options.pooling);
  line.read("normalize", options.normalize);
  line.read("loss", options.loss);
  line.read("label_smoothing_factor", options.labelSmoothing);
}

static void readLoraFlags(const CommandLine &line, CompileOptions &options) {
  if (options.inference) {
    for (const char *flag :
         {"use_peft", "lora_r", "lora_alpha", "lora_dropout", "lora_target_modules"})
      if (isRequested(line, flag))
        warn(fmt::format("{} has no effect on an inference compile", dashed(flag)));
    return;
  }
  line.read("use_peft", options.lora.isOn);
  line.read("lora_r", options.lora.rank);
  line.read("lora_alpha", options.lora.alpha);
  line.read("lora_dropout", options.lora.dropout);
  options.lora.targets = line.getItems("lora_target_modules");
}

static void readDecisionFlags(const CommandLine &line, CompileOptions &options) {
  options.precision = requestedPrecision(line);
  line.read("calibration_file", options.calibrationFile);
  std::string precision = options.precision ? options.precision->name : "";
  if (options.calibrationFile && precision != "int8" && precision != "auto")
    throw badInput("--calibration_file needs --precision int8 or auto");
  line.read("O", options.optLevel);
  line.read("ckpt_ratio", options.ckptRatio);
  line.read("gradient_checkpointing", options.gradientCheckpointing);
  if (options.gradientCheckpointing && options.ckptRatio.value_or(1) != 1)
    throw badInput("--gradient_checkpointing recomputes every layer, which contradicts "
                   "--ckpt_ratio {}; give only one of them",
                   *options.ckptRatio);
  if (auto budget = line.get<std::string>("memory_budget"))
    options.memoryBudget = parseByteSize(*budget);
  line.read("decisions", options.decisionFiles);
}

static void readMeshFlags(const CommandLine &line, CompileOptions &options) {
  line.read("tensor_parallel", options.tensorRanks);
  line.read("world_size", options.dataRanks);
  line.read("shard_optimizer", options.shardOptimizer);
  if (line.isOn("data_parallel") && !options.dataRanks)
    throw badInput("--data_parallel needs -ws N, the number of replicas");
  if (line.get<bool>("data_parallel") == false && options.dataRanks.value_or(1) > 1)
    throw badInput("--data_parallel False contradicts -ws {}; give only one of them",
                   *options.dataRanks);
}

CompileOptions compileOptionsFrom(const CommandLine &line) {
  CompileOptions options;
  options.inference = line.isOn("inference");
  readModelFlags(line, options);
  readExportFlags(line, options);
  readHeadFlags(line, options);
  readLoraFlags(line, options);
  readDecisionFlags(line, options);
  readMeshFlags(line, options);
  line.read("target", options.target);
  line.read("tile_model", options.tileModel);
  line.read("artifact_cache", options.artifactCache);
  line.read("scratch_dir", options.scratchDir);
  if (options.artifactCache.empty())
    options.output = artifactToWrite(line);
  else if (line.find("o") || namedArtifact(line))
    throw badInput("--artifact_cache names the artifact itself; drop -o and --pef");
  options.embedWeights = !line.isOn("no_weights");
  line.read("dump_ir", options.dumpIr);

  for (const Flag &flag : kilnFlags()) {
    const Json *value = line.find(flag.name());
    if (value && flag.hasRole(InCompile) && !flag.hasRole(OutputPath | HubAccess))
      options.givenFlags.push_back(
          {std::string(flag.name()), value->dump(-1, ' ', false, Json::error_handler_t::replace)});
  }
  return options;
}

} // namespace kiln
