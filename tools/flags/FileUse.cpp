// Each flag expands to a set of files. Existing files are compared by inode, and outputs that do
// not exist yet by resolved path.
#include "tools/flags/FileUse.h"

#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"
#include "runtime/io/data/Cells.h"
#include "runtime/io/data/FileFormat.h"
#include "runtime/io/data/MediaDirectory.h"
#include "runtime/io/data/PartialFile.h"
#include "runtime/io/hub/HubCache.h"
#include "runtime/io/model/ModelDirectory.h"
#include "tools/flags/CompileFlags.h"

#include <sys/stat.h>

#include <algorithm>

namespace kiln {
namespace {

namespace fs = std::filesystem;

enum class Use {
  ReadsFile,
  /// A file, or the tables, images and audio in a directory.
  ReadsData,
  /// The files of a model in a directory, or a config file.
  ReadsModel,
  WritesFile,
  /// The file, and the partial files that make it resumable.
  WritesLines,
  WritesResults,
  WritesDump,
  /// Kiln chooses the file names there itself, or only reads the files that a request names.
  None,
};

constexpr std::pair<std::string_view, Use> fileUses[] = {
    {"p", Use::ReadsFile},
    {"baseline", Use::ReadsFile},
    {"decisions", Use::ReadsFile},
    {"device_table", Use::ReadsFile},
    {"exported_program", Use::ReadsFile},
    {"tile_model", Use::ReadsFile},
    {"input_tensors", Use::ReadsFile},
    {"input", Use::ReadsData},
    {"calibration_file", Use::ReadsData},
    {"train_file", Use::ReadsData},
    {"validation_file", Use::ReadsData},
    {"test_file", Use::ReadsData},
    {"data_dir", Use::ReadsData},
    {"dataset_name", Use::ReadsData},
    {"model_name_or_path", Use::ReadsModel},
    {"config_name", Use::ReadsModel},
    {"tokenizer_name", Use::ReadsModel},
    {"resume_from_checkpoint", Use::ReadsModel},
    {"o", Use::WritesFile},
    {"output_tensors", Use::WritesFile},
    {"dump_decisions", Use::WritesFile},
    {"json", Use::WritesFile},
    {"html", Use::WritesFile},
    {"trace", Use::WritesFile},
    {"output", Use::WritesLines},
    {"output_dir", Use::WritesResults},
    {"dump_ir", Use::WritesDump},
    {"output_folder", Use::None}, // Part of the artifact's path, with --pef.
    {"subfolder", Use::None},     // Part of the model's path.
    {"cache_dir", Use::None},
    {"artifact_cache", Use::None},
    {"scratch_dir", Use::None},
    {"media_dir", Use::None},
    {"train_dir", Use::None},      // It has become --train_file,
    {"validation_dir", Use::None}, // and this --validation_file.
};

using Inode = std::pair<dev_t, ino_t>;

/// Only regular files are checked. It is fine to read from and write to the same terminal.
std::optional<Inode> inodeOf(const fs::path &path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return std::nullopt;
  return Inode(status.st_dev, status.st_ino);
}

fs::path resolvePath(const fs::path &path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(followLinks(path), ignored), ignored);
}

void forEachEntry(const fs::path &directory, const std::function<void(const fs::path &)> &visit) {
  std::error_code ignored;
  for (fs::directory_iterator entry(directory, ignored); entry != fs::end(entry);
       entry.increment(ignored))
    visit(entry->path());
}

void forEachFileBelow(const fs::path &directory, const std::function<void(const fs::path &)> &visit,
                      int depth = 16) {
  forEachEntry(directory, [&](const fs::path &entry) {
    if (std::error_code ignored; !fs::is_directory(entry, ignored))
      visit(entry);
    else if (depth > 0)
      forEachFileBelow(entry, visit, depth - 1);
  });
}

class OverlapCheck {
public:
  OverlapCheck(const CommandLine &line, Command command) : line(line), command(command) {}

  void run() {
    std::optional<fs::path> named = line.find("pef") ? namedArtifact(line) : std::nullopt;
    forEachUse([&](const Flag &flag, Use use, const fs::path &path) {
      if (use >= Use::WritesFile && flag.actsIn(command))
        addOutputs(dashed(flag.name()), use, path);
    });
    if (named && command == Command::Compile)
      addOutputs("--pef", Use::WritesFile, *named);
    if (line.isOn("do_train") && command == Command::Run && !line.find("output_dir"))
      addOutputs("--output_dir", Use::WritesResults, "trainer_output");
    if (std::optional<Inode> inode = inodeOf("/dev/stdout"))
      existing.emplace(*inode, Output{"standard output"});

    if (named && command == Command::Run)
      checkInput("--pef", *named);
    forEachUse([&](const Flag &flag, Use use, const fs::path &path) {
      std::string name = dashed(flag.name());
      if (use < Use::WritesFile)
        checkInput(name, path == "-" ? "/dev/stdin" : path);
      if (use == Use::ReadsData)
        checkData(name, path);
      if (use == Use::ReadsModel)
        checkModel(name, path);
    });
  }

private:
  struct Output {
    std::string flag;
    fs::path path;
  };

  void forEachUse(const std::function<void(const Flag &, Use, const fs::path &)> &visit) const {
    for (auto [name, use] : fileUses)
      if (const Json *value = line.find(name); value && use != Use::None)
        for (const Json &path : value->is_array() ? *value : Json::array({*value}))
          if (path.is_string())
            visit(*findFlag(name, command), use, path.get<std::string>());
  }

  void addOutputs(const std::string &flag, Use use, const fs::path &path) {
    if (use == Use::WritesResults)
      return addResults(flag, path);
    if (use == Use::WritesDump)
      return forEachEntry(path, [&](const fs::path &entry) {
        if (parseNumber(entry.filename().string().substr(0, 2)))
          addOutput(flag, entry);
      });
    addOutput(flag, path);
    if (path == "-" || isStream(path))
      return;
    if (use == Use::WritesLines)
      for (const fs::path &partial : partialPathsOf(path))
        addOutput(flag, partial);
    if (command == Command::Compile && line.find("calibration_file"))
      addOutput(flag, fs::path(path).replace_extension(".int8.json"));
  }

  /// Training also replaces or removes a saved model and its checkpoints, except the one that it
  /// resumes.
  void addResults(const std::string &flag, const fs::path &directory) {
    bool trains = line.isOn("do_train");
    std::string resumed = line.get<std::string>("resume_from_checkpoint").value_or("");
    if (trains)
      addOutput(flag, directory / "config.json");
    forEachEntry(directory, [&](const fs::path &entry) {
      std::string name = entry.filename();
      std::error_code ignored;
      if (isResultFileName(name) || (trains && isModelFileName(name)))
        addOutput(flag, entry);
      else if (trains && name.starts_with("checkpoint-") &&
               !fs::equivalent(entry, resumed, ignored))
        // Removing a checkpoint does not follow its links.
        forEachFileBelow(entry, [&](const fs::path &file) {
          if (!fs::is_symlink(file, ignored))
            addOutput(flag, file);
        });
    });
  }

  void addOutput(const std::string &flag, const fs::path &path) {
    if (std::error_code ignored; path != "-" && fs::is_other(path, ignored))
      return;
    fs::path resolved = path == "-" ? path : resolvePath(path);
    if (isInHubCache(resolved))
      throw badInput("{} would write '{}', which is in the hub's cache; choose another place", flag,
                     resolved.string());
    if (auto [other, isNew] = outputs.emplace(resolved, Output{flag, path});
        !isNew && other->second.flag != flag)
      throw badInput("{} and {} both name '{}'; give another file", flag, other->second.flag,
                     path.string());
    if (std::optional<Inode> inode = path == "-" ? std::nullopt : inodeOf(path))
      existing.emplace(*inode, Output{flag, path});
  }

  void checkInput(const std::string &flag, const fs::path &path) const {
    std::optional<Inode> inode = inodeOf(path);
    if (auto found = inode ? existing.find(*inode) : existing.end(); found != existing.end())
      throw badInput(
          "{} would overwrite or remove '{}', which {} reads; give another file or directory",
          found->second.flag, path.string(), flag);
  }

  void checkData(const std::string &flag, const fs::path &path) const {
    // Any row of a table may refer to an image or audio file, so no output may overwrite such a
    // file.
    for (const auto &[inode, output] : existing)
      if (isMediaFile(output.path) || isMediaFile(resolvePath(output.path)))
        throw badInput("{} would overwrite '{}', which {} may name; choose another place",
                       output.flag, output.path.string(), flag);
    if (existing.empty())
      return;
    forEachFileBelow(path, [&](const fs::path &file) {
      std::string name = file.filename();
      auto startsName = [&](std::string_view start) { return name.starts_with(start); };
      bool isSplit = std::ranges::any_of(std::array{"train", "val", "dev", "test"}, startsName) &&
                     !isResultFileName(name) && file.parent_path() != outputDirectory();
      if (isShardName(file) || isMediaFile(file) || isSplit || startsName("dataset_") ||
          name == "state.json" || name == "README.md")
        checkInput(flag, file);
    });
  }

  fs::path outputDirectory() const { return line.get<std::string>("output_dir").value_or(""); }

  void checkModel(const std::string &flag, const fs::path &path) const {
    for (const fs::path &directory : findModelDirectories(path, flag)) {
      forEachEntry(directory, [&](const fs::path &entry) {
        if (isModelFileName(entry.filename()) || flag == "--resume_from_checkpoint")
          checkInput(flag, entry);
      });
      // Adding a file with such a name would change the model.
      std::error_code ignored;
      for (const auto &[resolved, output] : outputs)
        if (isModelFileName(resolved.filename()) &&
            fs::equivalent(resolved.parent_path(), directory, ignored))
          throw badInput("{} would add '{}' to the model that {} reads; choose another place",
                         output.flag, output.path.string(), flag);
    }
  }

  /// Returns the directories of the model itself, of its modules, and of an adapter's base model.
  std::vector<fs::path> findModelDirectories(const fs::path &path, const std::string &flag) const {
    std::vector<fs::path> directories{path};
    if (std::error_code ignored;
        !fs::is_directory(path, ignored) || outputs.empty() || flag == "--resume_from_checkpoint")
      return directories;
    try {
      ModelDirectory model =
          ModelDirectory::open(path, HubOptions::fromEnvironment(hubFlagsFrom(line)));
      for (const RepositoryFiles &part : {model.root, model.transformer, model.base})
        directories.push_back(part.localPath().value_or(path));
      for (const ListedModule &module : model.modules)
        directories.push_back(*model.root.subfolder(module.path).localPath());
    } catch (const Error &) {
      return directories; // The command reports this when it opens the model.
    }
    return directories;
  }

  const CommandLine &line;
  Command command;
  std::map<fs::path, Output> outputs;
  std::map<Inode, Output> existing;
};

} // namespace

void rejectOverlappingFiles(const CommandLine &line, Command command) {
  OverlapCheck(line, command).run();
}

bool declaresFileUse(std::string_view flag) {
  return std::ranges::count(fileUses, flag, &std::pair<std::string_view, Use>::first) > 0;
}

} // namespace kiln
