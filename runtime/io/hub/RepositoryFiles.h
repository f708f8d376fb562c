// The files of a model or a data set, whether it is a local directory or a name on the hub.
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

/// Hub files are downloaded when first asked for, all from one commit. Copies share one connection,
/// and one thread at a time may use them.
class RepositoryFiles {
public:
  /// An existing directory wins over a hub name. Opening makes no request. The result stands for
  /// `options.subfolder`, if there is one.
  static RepositoryFiles open(const std::string &nameOrPath, const HubOptions &options);

  /// A directory inside this one, such as that of a sentence-transformers module.
  RepositoryFiles subfolder(std::string_view name) const;

  /// As given to `open`.
  const std::string &name() const { return givenName; }
  bool isLocal() const { return !repository; }
  std::optional<std::filesystem::path> localPath() const;

  /// The paths of all files, from the top of the repository or the local directory.
  std::vector<std::string> listFiles() const;

  /// The local path of a file such as "config.json", or nothing if the model has no such file.
  /// Throws if the hub cannot be asked and the cache does not know.
  std::optional<std::filesystem::path> find(std::string_view fileName) const;

  /// The same, where a missing file is an error.
  std::filesystem::path require(std::string_view fileName) const;

  /// Whether the model has the file, without downloading it.
  bool contains(std::string_view fileName) const;

private:
  /// The path of a file from the top of the repository or the local directory.
  std::string pathOf(std::string_view fileName) const;

  std::string givenName;
  /// Empty, or the subfolder with a slash after it.
  std::string inside;
  std::shared_ptr<HubRepository> repository;
  std::shared_ptr<SourceRecord> record;
  std::string revision;
};

} // namespace kiln
