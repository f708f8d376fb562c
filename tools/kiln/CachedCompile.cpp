// The compiler decides whether the cache has the artifact, since only it knows which files count.
#include "tools/kiln/CachedCompile.h"

#include "runtime/base/Error.h"
#include "runtime/io/data/Dataset.h"
#include "runtime/io/data/TaskInference.h"
#include "runtime/pef/Provenance.h"
#include "tools/flags/CompileFlags.h"
#include "tools/flags/CompilerProcess.h"

namespace kiln {

std::filesystem::path getCacheDirectory() {
  auto isSet = [](const char *name) { return std::getenv(name) && *std::getenv(name); };
  if (isSet("KILN_CACHE"))
    return pathVariable({"KILN_CACHE"}, "");
  return (isSet("XDG_CACHE_HOME") ? pathVariable({"XDG_CACHE_HOME"}, "")
                                  : pathVariable({}, "~/.cache")) /
         "kiln";
}

/// Among the example scripts, only run_image_classification.py has a default model.
static void requireModel(CommandLine &line) {
  if (line.find("model_name_or_path") || line.find("config_name") || line.find("exported_program"))
    return;
  std::optional<DataSource> data;
  if (line.isOn("do_train"))
    data = findTrainingData(line.get<std::string>("train_file").value_or(""), datasetNameFrom(line),
                            dataOptionsFrom(line), hubFlagsFrom(line));
  if (!data || !holdsImages(*data))
    throw badInput("give a model with --model_name_or_path, or an artifact with -p FILE");
  constexpr const char *defaultModel = "google/vit-base-patch16-224-in21k";
  inform(fmt::format("no --model_name_or_path is given, so training starts from {}", defaultModel));
  line.set("model_name_or_path", defaultModel);
}

static std::vector<std::string> listCompileFlags(const CommandLine &line) {
  bool trains = line.isOn("do_train") || line.get<bool>("inference") == false;
  if (trains && line.isOn("inference"))
    throw badInput("--do_train contradicts --inference; give only one of them");
  if (line.isOn("no_weights"))
    throw badInput("--no_weights is for `kiln compile`; drop the flag");
  std::vector<std::string> words = hubAccessWords(line);
  words.push_back("--artifact_cache=" + getCacheDirectory().string());
  if (!trains)
    words.emplace_back("--inference");
  for (const Flag &flag : kilnFlags()) {
    std::string_view name = flag.name();
    const Json *value = line.find(name);
    // The flags that describe a table also describe --calibration_file.
    bool isIdle = flag.hasRole(TrainingData) && !trains &&
                  !(line.find("calibration_file") && flag.hasRole(InTokenize));
    if (!value || !flag.hasRole(InCompile) || flag.hasRole(HubAccess) || isIdle ||
        name == "inference" || (flag.hasRole(OutputPath) && name != "dump_ir"))
      continue;
    for (const std::string &word : toArguments(*value))
      words.push_back(fmt::format("{}={}", dashed(name), word));
  }
  return words;
}

/// `serve` and `verify` accept these flags only in order to compile.
static void refuseCompileFlags(const CommandLine &line) {
  for (const Flag &flag : kilnFlags())
    if (line.find(flag.name()) && (!flag.actsIn(line.getCommand()) || flag.name() == "do_train"))
      throw badInput("{} is for compiling a model, and -p names an artifact; drop one of them",
                     dashed(flag.name()));
}

void compileUnlessGiven(CommandLine &line) {
  Command command = line.getCommand();
  if (line.find("p") && (command == Command::Serve || command == Command::Verify))
    refuseCompileFlags(line);
  if (line.find("p") || line.find("pef") || line.find("output_folder"))
    return;
  requireModel(line);

  // The last line is the artifact's path. Any before it summarize the compile.
  std::string output = readFromCompiler(listCompileFlags(line));
  std::vector<std::string_view> lines = splitAt(output, '\n');
  if (lines.size() > 1)
    inform("compiled " + output.substr(0, output.size() - lines.back().size() - 2));

  for (const Flag &flag : kilnFlags())
    if (flag.hasRole(FixedByCompile) ||
        (flag.hasRole(InCompile) && !flag.hasRole(OutputPath) && !flag.actsIn(command)))
      line.erase(flag.name());
  for (const char *flag :
       {"model_name_or_path", "tokenizer_name", "revision", "subfolder", "dump_ir"})
    line.erase(flag);
  if (command == Command::Profile)
    line.erase("do_train");
  line.set("p", lines.back());
}

} // namespace kiln
