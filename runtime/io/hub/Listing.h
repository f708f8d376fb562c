// The list of a commit's files, which proves that any other file is absent.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/hub/HttpClient.h"

#include <filesystem>
#include <optional>

namespace kiln {

/// For a model a listing only saves requests, so here one that cannot be had is no error.
class Listing {
public:
  /// From the hub's `tree` route at `url`, with all its pages.
  static std::optional<Listing> fetch(HttpClient &client, std::string url, int maxPages);

  /// These use the file that `snapshot_download` keeps in the cache.
  static std::optional<Listing> read(const std::filesystem::path &path);
  std::string toFileContents() const;

  bool contains(const std::string &file) const { return files.contains(file); }
  std::vector<std::string> names() const;

  /// The LFS or Git hash of a file that is listed.
  std::string hashOf(const std::string &file) const;

private:
  /// Each file's entry in the cache's format, by its path.
  Json files = Json::object();
};

} // namespace kiln
