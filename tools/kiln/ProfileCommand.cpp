// `kiln profile`: parses the flags, runs the profiler and writes the requested reports.
#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"
#include "runtime/device/cuda/Gpu.h"
#include "runtime/pef/Artifact.h"
#include "runtime/pef/CpuFeatures.h"
#include "runtime/pef/Provenance.h"
#include "tools/flags/CommandLine.h"
#include "tools/flags/CompilerProcess.h"
#include "tools/flags/Flag.h"
#include "tools/kiln/Commands.h"
#include "tools/kiln/FlagConflicts.h"
#include "tools/kiln/MeshCommand.h"
#include "tools/profile/Reports.h"

#include <charconv>

namespace kiln {

static Json memoryAffectingRules(const pef::ProvenanceT &provenance) {
  Json rules = Json::array();
  for (const ModuleGroup &group : groupModules(provenance, /*byOrigin=*/false))
    for (const char *key : {"freeze", "recompute", "lora"})
      if (Json value = recordedValue(group.first->settings, key);
          value == true || value.is_object())
        rules.push_back({{"match", group.pattern}, {key, value}});
  return rules;
}

/// Compiles the artifact's model for a GPU, in 16 bits and without weights, to get its memory plan.
/// The same modules are frozen and recomputed. Warns and returns null if the compiler is missing or
/// fails. A GPU without bf16 is older than sm_80, so it has no fused attention either. The config
/// stored in the artifact replaces the checkpoint, which may no longer exist.
static std::unique_ptr<Artifact> compileGpuPlan(const Artifact &artifact, bool hasBf16) try {
  const pef::ProgramT &program = artifact.program();
  const pef::ModelT &model = *program.model;
  TemporaryDirectory directory("kiln-profile");
  std::string rules = directory.path + "/rules.json", path = directory.path + "/plan.pef";
  writeFile(directory.path + "/config.json", artifact.file("config.json").value_or(""));
  writeFile(rules,
            Json{{"version", 1}, {"rules", memoryAffectingRules(*program.provenance)}}.dump());
  std::vector<std::string> flags{"--config_name=" + directory.path,
                                 "--task_name=" + model.task,
                                 fmt::format("--max_seq_length={}", model.max_seq_length),
                                 fmt::format("--inference={}", !pef::isTraining(program)),
                                 "--decisions=" + rules,
                                 hasBf16 ? "--target=cuda:sm_80" : "--target=cuda:sm_75",
                                 hasBf16 ? "--bf16" : "--fp16",
                                 "--no_weights",
                                 "-o",
                                 path};
  for (const char *flag : {"pooling", "b", "per_device_eval_batch_size"})
    if (Json value = recordedValue(program.provenance->flags, flag); !value.is_null())
      flags.insert(flags.end(), {dashed(flag), toArguments(value).front()});
  if (callCompiler(flags, directory.path + "/messages") != 0)
    throw failure("the model failed to compile for a GPU");
  return std::make_unique<Artifact>(path);
} catch (const Error &error) {
  warn(fmt::format("estimating GPU memory from the CPU memory plan, because {}", error.what()));
  return nullptr;
}

std::vector<std::string> listOfFlag(const CommandLine &line, std::string_view flag) {
  constexpr size_t maxItems = 64;
  std::string text = line.get<std::string>(flag).value_or("");
  std::vector<std::string_view> items = splitAt(text, ',');
  if (items.size() > maxItems || std::ranges::count(items, "") > 0)
    throw badInput("{} takes up to {} comma-separated values, not '{:.80}'", dashed(flag), maxItems,
                   text);
  return {items.begin(), items.end()};
}

static size_t parseCount(std::string_view text, std::string_view flag, size_t max) {
  size_t count = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  if (error != std::errc() || end != text.data() + text.size() || count < 1 || count > max)
    throw badInput("{} takes integers from 1 to {}, not '{:.80}'", dashed(flag), max, text);
  return count;
}

static void readPredictionFlags(const CommandLine &line, ProfileOptions &options) {
  constexpr size_t maxDevices = 4096, maxTokens = 1 << 20;
  for (const std::string &item : listOfFlag(line, "predict_batch")) {
    size_t cross = item.find('x');
    BatchChoice &batch = options.batches.emplace_back();
    batch.size = parseCount(item.substr(0, cross), "predict_batch", maxProfiledBatch);
    if (cross != std::string::npos)
      batch.tokens = parseCount(item.substr(cross + 1), "predict_batch", maxTokens);
  }
  for (const std::string &item : listOfFlag(line, "predict_devices"))
    options.deviceCounts.push_back(parseCount(item, "predict_devices", maxDevices));
  options.devices = listOfFlag(line, "predict_device");
  options.instances = listOfFlag(line, "predict_instance");
  line.read("predict_samples", options.samples);
  line.read("device_table", options.deviceTable);
}

static bool canRunHere(const pef::ProgramT &program) {
  try {
    return pef::isCuda(program) ? cuda::gpuCount() > 0 : missingFeatures(*program.target).empty();
  } catch (const Error &) {
    return false;
  }
}

static ProfileOptions profileOptionsFrom(const CommandLine &line) {
  ProfileOptions options{runOptionsFrom(line)};
  options.run.artifact = artifactPath(line);
  line.read("steps", options.measure.steps);
  line.read("overhead", options.measure.withUntimed);
  line.read("baseline", options.baseline);
  readPredictionFlags(line, options);

  Artifact artifact(options.run.artifact);
  // An imported model cannot be compiled again from its artifact, so its own plan stands in.
  if (!artifact.program().model->signature)
    options.compileForGpu = compileGpuPlan;
  line.read("b", options.batchSize);
  line.read(pef::isTraining(artifact.program()) ? "per_device_train_batch_size"
                                                : "per_device_eval_batch_size",
            options.batchSize);
  if (!options.measure.steps && !canRunHere(artifact.program())) {
    warn(fmt::format("this machine cannot run the target {}, so all figures are predicted",
                     artifact.program().target->name));
    options.measure.steps = 0;
  }
  if (options.measure.steps == 0 && (line.find("trace") || options.measure.withUntimed))
    throw badInput("--trace and --overhead need measured steps, and this profile has none");
  return options;
}

namespace {

/// The output file of one report. It is opened up front, so that a bad path fails before anything
/// is measured.
class ReportFile {
public:
  ReportFile(const CommandLine &line, std::string_view flag)
      : path(line.get<std::string>(flag).value_or("")) {
    if (!path.empty() && !isStandardOutput())
      file.emplace(path);
  }

  bool isStandardOutput() const { return path == "-"; }

  void write(const std::function<std::string()> &report) {
    if (isStandardOutput())
      printResult(report());
    if (!file)
      return;
    file->write(report());
    file->commit();
  }

private:
  std::string path;
  std::optional<AtomicFile> file;
};

} // namespace

static ExitStatus profileOnRankZero(const CommandLine &line, World *world) {
  ProfileOptions options = profileOptionsFrom(line);
  options.run.world = world;
  rejectConflictingFlags(line, options.run.artifact);
  line.reportUnusedFlags();
  ReportFile json(line, "json"), html(line, "html"), trace(line, "trace");
  Profile profile(options);
  if (!json.isStandardOutput() && !html.isStandardOutput() && !trace.isStandardOutput())
    printResult(profileAsText(profile));
  json.write([&] { return formatJson(profileAsJson(profile), 2) + '\n'; });
  html.write([&] { return profileAsHtml(profile); });
  trace.write([&] { return profileAsTrace(*profile.result); });
  return ExitStatus::Success;
}

ExitStatus profileCommand(const CommandLine &line, std::span<const std::string> args) {
  return runAsRanks(artifactPath(line), line, args,
                    std::bind_front(profileOnRankZero, std::cref(line)));
}

} // namespace kiln
