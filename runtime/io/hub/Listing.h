// The list of all files in a commit. Any file that is not listed is known to be absent.
#pragma once

#include "runtime/base/Json.h"
#include "runtime/io/hub/HttpClient.h"

#include <filesystem>
#include <optional>

namespace kiln {

/// For a model, a listing only saves requests, so failing to get one is not an error here.
class Listing {
public:
  /// Fetches all pages of the hub's `tree` API at `url`.
  static std::optional<Listing> fetch(HttpClient &client, std::string url, int maxPages);

  /// These read and write the file that `snapshot_download` keeps in the cache.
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
