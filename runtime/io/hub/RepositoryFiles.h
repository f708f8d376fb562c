// The files of a model or a dataset, whether it is a local directory or a name on the hub.
#pragma once

#include "runtime/io/hub/HubOptions.h"

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kiln {

class HubRepository;

/// Whether the name has the form "owner/name" or "name".
bool isHubName(std::string_view name);

/// Hub files are downloaded on first use, all from the same commit. Copies share one connection, so
/// only one thread at a time may use them.
class RepositoryFiles {
public:
  /// An existing directory takes precedence over a hub name. This makes no request. If
  /// `options.subfolder` is set, the result refers to that subdirectory.
  static RepositoryFiles open(const std::string &nameOrPath, const HubOptions &options);

  /// A subdirectory, such as that of a sentence-transformers module.
  RepositoryFiles subfolder(std::string_view name) const;

  /// As given to `open`.
  const std::string &name() const { return givenName; }
  bool isLocal() const { return !repository; }
  std::optional<std::filesystem::path> localPath() const;
  bool isSubfolder() const { return !prefix.empty(); }
  const std::string &hubRevision() const { return revision; }

  /// The paths of all files, relative to the root of the repository or the local directory.
  std::vector<std::string> listFiles() const;

  /// Returns the local path of a file such as "config.json", or nullopt if the model has no such
  /// file. Throws if the hub is unavailable and the cache cannot tell.
  std::optional<std::filesystem::path> find(std::string_view fileName) const;

  /// Like `find`, but throws if the file is missing.
  std::filesystem::path require(std::string_view fileName) const;

  /// Whether the model has the file, without downloading it.
  bool contains(std::string_view fileName) const;

private:
  /// The path of a file, relative to the root of the repository or the local directory.
  std::string pathOf(std::string_view fileName) const;

  std::string givenName;
  /// The subfolder with a trailing slash, or empty.
  std::string prefix;
  std::shared_ptr<HubRepository> repository;
  std::shared_ptr<SourceRecord> record;
  std::string revision;
};

} // namespace kiln
