// The compiler fetches all files itself and runs the exporter offline. Both then see the same
// commit, and the hub's token stays in this process.
#include "compiler/exporter/Exporter.h"

#include "runtime/base/OutputFile.h"
#include "runtime/io/checkpoint/Checkpoint.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <set>

namespace kiln {

namespace fs = std::filesystem;

static constexpr std::pair<std::string_view, std::string_view> exporterScripts[] = {
#include "Scripts.inc"
};

static std::vector<fs::path> findPythonFiles(const RepositoryFiles &repository) {
  std::set<std::string> names;
  for (const std::string &file : repository.listFiles())
    if (file.ends_with(".py"))
      names.insert(fs::path(file).filename());
  std::vector<fs::path> paths;
  for (const std::string &name : names)
    if (std::optional<fs::path> path = repository.find(name))
      paths.push_back(*path);
  return paths;
}

std::vector<fs::path> findModelCode(const Json &config, const ModelDirectory &directory,
                                    const HubOptions &hub) {
  HubOptions elsewhere = hub;
  elsewhere.revision = "main";
  elsewhere.subfolder.clear();
  // A class of another repository is written as "owner/name--module.Class".
  std::set<std::string> others;
  for (const Json &reference : config.value("auto_map", Json()))
    if (std::string name = reference.is_string() ? reference : ""; name.find("--") != name.npos)
      others.insert(name.substr(0, name.find("--")));
  for (const std::string &name : others)
    findPythonFiles(RepositoryFiles::open(name, elsewhere));
  return findPythonFiles(directory.transformer);
}

/// The files of the checkpoint, which are downloaded if necessary, and any like them beside it.
static std::vector<fs::path> findWeightFiles(const RepositoryFiles &repository) {
  Checkpoint checked(repository);
  std::optional<fs::path> found;
  for (std::string name : Checkpoint::modelFiles)
    for (const std::string &file : {name, name + ".index.json"})
      found = found ? found : repository.find(file);
  std::vector<fs::path> paths;
  for (const fs::path &path : fs::directory_iterator(fs::absolute(*found).parent_path()))
    if (path.extension() == ".safetensors" || path.extension() == ".bin" ||
        path.string().ends_with(".index.json"))
      paths.push_back(path);
  return paths;
}

/// Such a key changes no result, but may name a kernel that `transformers` would download and run.
static void dropImplementations(Json &config) {
  for (auto item = config.begin(); item != config.end();) {
    if (item->is_object())
      dropImplementations(*item);
    item = item.key().find("_implementation") != std::string::npos ? config.erase(item) : ++item;
  }
}

static void writeJson(const fs::path &path, const Json &value) {
  writeFile(path, value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

static void writeRequest(const fs::path &root, const ExportRequest &request,
                         const ModelDirectory &directory, const HubOptions &hub) {
  for (auto [name, text] : exporterScripts)
    writeFile(root / (name == "exporter.py" ? "" : "kiln") / name, text);
  writeFile(root / "kiln" / "__init__.py", "");

  Json config = request.config;
  dropImplementations(config);
  writeJson(root / "model" / "config.json", config);
  auto link = [&](const std::vector<fs::path> &files) {
    for (const fs::path &file : files)
      fs::create_symlink(fs::absolute(file), root / "model" / file.filename());
  };
  if (request.hasWeights)
    link(findWeightFiles(directory.base));
  if (request.trustsRemoteCode)
    link(findModelCode(config, directory, hub));

  writeJson(root / "request.json", {{"new_keys", request.newKeys},
                                    {"task", request.task},
                                    {"overrides_task", request.overridesTask},
                                    {"training", request.isForTraining},
                                    {"has_weights", request.hasWeights},
                                    {"trust_remote_code", request.trustsRemoteCode},
                                    {"ignore_mismatched_sizes", request.ignoresMismatchedSizes},
                                    {"seed", request.seed},
                                    {"max_length", request.maxLength.value_or(0)},
                                    {"token_types", request.hasTokenTypes},
                                    {"processor", request.processor}});
}

static std::vector<char *> toPointers(std::vector<std::string> &words) {
  std::vector<char *> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string &word : words)
    pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

static std::vector<std::string> makeEnvironment(const fs::path &root, const HubOptions &hub) {
  std::map<std::string, std::string> variables = {{"HF_HUB_OFFLINE", "1"},
                                                  {"HF_HUB_CACHE", hub.cacheDir},
                                                  {"HF_MODULES_CACHE", root / "modules"},
                                                  {"PYTHONSAFEPATH", ""}};
  for (char **entry = environ; *entry; ++entry)
    if (std::string_view text = *entry; text.find('=') != text.npos)
      variables.emplace(text.substr(0, text.find('=')), text.substr(text.find('=') + 1));
  variables.erase("HF_TOKEN");
  std::vector<std::string> entries;
  entries.reserve(variables.size());
  for (const auto &[name, value] : variables)
    entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

/// Returns the report, or one that says why there is none.
static Json runExporter(const fs::path &root, const HubOptions &hub) {
  const char *chosen = std::getenv("KILN_PYTHON");
  std::string python = chosen && *chosen ? chosen : "python3";
  std::vector<std::string> arguments = {python, root / "exporter.py", root};
  std::vector<std::string> environment = makeEnvironment(root, hub);
  fs::path log = root / "log";
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT,
                                     0600);
  ::posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  int error = ::posix_spawnp(&child, python.c_str(), &actions, nullptr,
                             toPointers(arguments).data(), toPointers(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0)
    return {{"missing", fmt::format("'{}' cannot be run: {}", python, std::strerror(error))}};
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }

  if (fs::exists(root / "report.json")) {
    Json report = readJsonFile(root / "report.json").contents;
    if (report.contains("missing"))
      report["missing"] = fmt::format("'{}' says: {}", python, report.value("missing", ""));
    return report;
  }
  constexpr size_t shownBytes = 1000;
  std::string output = readFile(log, "exporter's output", 1 << 28);
  output.erase(output.find_last_not_of('\n') + 1);
  throw failure("the exporter, run by '{}', ended with {} {}{}{}", python,
                WIFSIGNALED(status) ? "signal" : "status",
                WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status),
                output.empty() ? "" : ":\n",
                output.substr(output.size() - std::min(output.size(), shownBytes)));
}

static ExportedTensor readTensorFacts(const Json &facts) {
  ExportedTensor tensor{.isInHead = facts.at("in_head"),
                        .isResized = facts.at("resized"),
                        .storedName = facts.value("stored_name", ""),
                        .deviation = facts.value("deviation", 0.0F),
                        .zeroRow = facts.value("zero_row", int64_t{-1}),
                        .isFixed = facts.value("is_fixed", false)};
  for (pef::Initializer initializer : pef::EnumValuesInitializer())
    if (facts.value("initializer", "") == pef::EnumNameInitializer(initializer))
      tensor.initializer = initializer;
  return tensor;
}

Export::Export(const ExportRequest &request, const ModelDirectory &directory,
               const HubOptions &hub) {
  std::string modelType = request.config.value("model_type", "");
  fs::path root = fs::absolute(scratch.path);
  writeRequest(root, request, directory, hub);
  inform(fmt::format("exporting '{}' with PyTorch", directory.name()));
  Json report = runExporter(root, hub);
  if (report.contains("missing"))
    throw failure(
        "PyTorch must export this model of the model_type '{:.80}', but {}. Install "
        "Python and run `pip install torch transformers`, or set KILN_PYTHON to a Python "
        "that has them. The artifact will run without them. Kiln needs no exporter for {}",
        modelType, report.value("missing", ""), request.frontEnds);
  if (report.contains("error"))
    throw badInput("cannot export '{}', whose model_type is '{:.80}': {}", directory.name(),
                   modelType, report.value("error", ""));

  className = report.at("class");
  prefix = report.at("prefix");
  positions = report.at("positions");
  isCausal = report.at("is_causal");
  report.at("allowed_errors").get_to(allowedErrors);
  for (const auto &[name, facts] : report.at("parameters").items())
    tensors[name] = readTensorFacts(facts);
}

} // namespace kiln
