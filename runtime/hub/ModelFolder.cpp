// Tells a folder from a hub name.
#include "runtime/hub/ModelFolder.h"

#include "runtime/base/Error.h"
#include "runtime/hub/HubRepository.h"

#include <algorithm>
#include <cctype>

namespace kiln {

static bool isHubNamePart(std::string_view part) {
  auto isWord = [](unsigned char letter) { return std::isalnum(letter) || letter == '_'; };
  return !part.empty() && part.size() <= 96 && isWord(part.front()) && isWord(part.back()) &&
         part.find("--") == part.npos && part.find("..") == part.npos &&
         std::ranges::all_of(part, [&](char c) { return isWord(c) || c == '-' || c == '.'; });
}

/// "owner/model", or an old name without the owner.
static bool isHubName(std::string_view name) {
  size_t slash = name.find('/');
  return isHubNamePart(name.substr(0, slash)) &&
         (slash == name.npos || isHubNamePart(name.substr(slash + 1)));
}

static std::string checkedFileName(std::string_view fileName, const std::string &model) {
  if (!staysInFolder(fileName))
    throw badInput("the model '{}' names a file outside its folder: '{}'", model, fileName);
  return std::string(fileName);
}

ModelFolder ModelFolder::open(const std::string &nameOrPath, const HubOptions &options) {
  ModelFolder folder;
  folder.givenName = nameOrPath;
  std::error_code absent;
  if (std::filesystem::is_directory(nameOrPath, absent))
    return folder;
  if (std::filesystem::exists(nameOrPath, absent))
    throw badInput("the model '{}' is a file; give the folder that holds it", nameOrPath);
  if (!isHubName(nameOrPath))
    throw badInput("the model '{}' is neither a folder nor a hub name such as 'owner/model'",
                   nameOrPath);
  folder.repository = std::make_shared<HubRepository>(nameOrPath, options);
  return folder;
}

ModelFolder ModelFolder::subfolder(std::string_view name) const {
  ModelFolder folder = *this;
  folder.inside.append(name).append("/");
  return folder;
}

std::optional<std::filesystem::path> ModelFolder::find(std::string_view fileName) const {
  std::string file = checkedFileName(inside + std::string(fileName), givenName);
  if (repository)
    return repository->find(file);
  std::filesystem::path path = std::filesystem::path(givenName) / file;
  std::error_code absent;
  return std::filesystem::exists(path, absent) ? std::optional(path) : std::nullopt;
}

std::filesystem::path ModelFolder::require(std::string_view fileName) const {
  if (std::optional<std::filesystem::path> path = find(fileName))
    return *path;
  if (repository)
    repository->throwMissing(inside + std::string(fileName));
  throw badInput("the folder '{}' has no {}; give a folder that `save_pretrained` wrote", givenName,
                 inside + std::string(fileName));
}

bool ModelFolder::contains(std::string_view fileName) const {
  return repository
             ? repository->contains(checkedFileName(inside + std::string(fileName), givenName))
             : find(fileName).has_value();
}

} // namespace kiln
