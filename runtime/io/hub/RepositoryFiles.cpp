// Decides whether a name is a local directory or a hub repository, and dispatches on that.
#include "runtime/io/hub/RepositoryFiles.h"

#include "runtime/base/Error.h"
#include "runtime/io/hub/HubOptions.h"
#include "runtime/io/hub/HubRepository.h"

#include <algorithm>
#include <cctype>

namespace kiln {

static bool isHubNamePart(std::string_view part) {
  auto isWord = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return !part.empty() && part.size() <= 96 && isWord(part.front()) && isWord(part.back()) &&
         part.find("--") == part.npos && part.find("..") == part.npos &&
         std::ranges::all_of(part, [&](char c) { return isWord(c) || c == '-' || c == '.'; });
}

/// Matches "owner/model", or a legacy name without the owner.
bool isHubName(std::string_view name) {
  size_t slash = name.find('/');
  return isHubNamePart(name.substr(0, slash)) &&
         (slash == name.npos || isHubNamePart(name.substr(slash + 1)));
}

RepositoryFiles RepositoryFiles::open(const std::string &nameOrPath, const HubOptions &options) {
  RepositoryFiles directory;
  directory.givenName = nameOrPath;
  directory.record = options.record;
  directory.revision = options.revision;
  if (!options.subfolder.empty()) {
    if (!isSafeRelativePath(options.subfolder))
      throw badInput("--subfolder '{}' is not a directory inside the model", options.subfolder);
    directory = directory.subfolder(options.subfolder);
  }
  const char *noun = options.isDataset ? "dataset" : "model";
  std::error_code absent;
  if (std::filesystem::is_directory(nameOrPath, absent))
    return directory;
  if (std::filesystem::exists(nameOrPath, absent))
    throw badInput("the {} '{}' is a file; give the directory that holds it", noun, nameOrPath);
  if (!isHubName(nameOrPath))
    throw badInput("the {} '{}' is neither a directory nor a hub name such as 'owner/name'", noun,
                   nameOrPath);
  directory.repository = std::make_shared<HubRepository>(nameOrPath, options);
  return directory;
}

RepositoryFiles RepositoryFiles::subfolder(std::string_view name) const {
  RepositoryFiles directory = *this;
  if (!name.empty())
    directory.prefix.append(name).append("/");
  return directory;
}

std::string RepositoryFiles::pathOf(std::string_view fileName) const {
  std::string file = prefix + std::string(fileName);
  if (!isSafeRelativePath(file))
    throw badInput("the model '{}' names a file outside its directory: '{}'", givenName, file);
  // A listing has only the normalized form of each path.
  return std::filesystem::path(file).lexically_normal();
}

std::optional<std::filesystem::path> RepositoryFiles::find(std::string_view fileName) const {
  std::string file = pathOf(fileName);
  std::optional<std::filesystem::path> path;
  if (repository) {
    path = repository->find(file);
  } else {
    // A dangling link, which an interrupted copy of a snapshot can leave, does not count as absent.
    std::filesystem::path local = std::filesystem::path(givenName) / file;
    std::error_code ignored;
    if (std::filesystem::symlink_status(local, ignored).type() !=
        std::filesystem::file_type::not_found)
      path = local;
  }
  if (path && record)
    record->files[fmt::format("{}@{}/{}", givenName, revision, file)] = *path;
  return path;
}

std::filesystem::path RepositoryFiles::require(std::string_view fileName) const {
  if (std::optional<std::filesystem::path> path = find(fileName))
    return *path;
  if (repository)
    repository->throwMissing(pathOf(fileName));
  throw badInput("the directory '{}' has no {}; give a directory that `save_pretrained` wrote",
                 givenName, pathOf(fileName));
}

std::optional<std::filesystem::path> RepositoryFiles::localPath() const {
  return repository ? std::nullopt : std::optional(std::filesystem::path(givenName) / prefix);
}

std::vector<std::string> RepositoryFiles::listFiles() const {
  if (repository)
    return repository->listFiles();
  std::vector<std::string> files;
  std::error_code ignored;
  using Walk = std::filesystem::recursive_directory_iterator;
  constexpr int maxDepth = 16;
  for (Walk entry(givenName, std::filesystem::directory_options::follow_directory_symlink, ignored);
       entry != Walk(); entry.increment(ignored))
    if (entry->path().filename().native().starts_with('.') || entry.depth() > maxDepth)
      entry.disable_recursion_pending();
    else if (!entry->is_directory(ignored))
      files.push_back(entry->path().lexically_relative(givenName));
  return files;
}

bool RepositoryFiles::contains(std::string_view fileName) const {
  return repository ? repository->contains(pathOf(fileName)) : find(fileName).has_value();
}

} // namespace kiln
