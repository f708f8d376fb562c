// A model or dataset repository on the hub at one revision, accessed through the cache.
#pragma once

#include "runtime/base/Error.h"
#include "runtime/io/hub/Download.h"
#include "runtime/io/hub/HubCache.h"

#include <set>

namespace kiln {

/// The hub's first response resolves the revision to a commit. After that, a cached file needs no
/// request. A file counts as absent only if the hub says so, now or in a cached response. If
/// neither the hub nor the cache can tell, `find` and `contains` throw.
class HubRepository {
public:
  HubRepository(const std::string &name, const HubOptions &options);

  std::optional<std::filesystem::path> find(const std::string &file);
  bool contains(const std::string &file);
  std::vector<std::string> listFiles();

  /// Throws the error for a file that `find` did not find.
  [[noreturn]] void throwMissing(const std::string &file) const;

private:
  /// Queries the hub about a file unless the cache can answer. Returns the file's metadata if it
  /// must be downloaded.
  std::optional<RemoteFile> locate(const std::string &file);
  /// Sends a HEAD request with retries. Returns nullopt if it failed but the cache can answer.
  std::optional<HttpResponse> headWithRetries(const std::string &file);
  HttpResponse headFollowingRedirects(const std::string &file);
  RemoteFile describe(const std::string &file, const HttpResponse &response) const;
  const char *noun() const { return options.isDataset ? "dataset" : "model"; }
  std::string pageUrl() const;
  std::string urlOf(const std::string &file) const;

  void resolveCommit(const std::optional<std::string> &found);
  void fetchListing();
  std::optional<std::filesystem::path> cached(const std::string &file) const;
  /// Whether the file is cached or known to be absent.
  bool isKnown(const std::string &file) const;

  Error errorForResponse(const std::string &file, const HttpResponse &response) const;
  std::string describeUnknown(const std::string &file) const;
  std::string suggestLocalDirectory() const;

  std::string name;
  HubOptions options;
  HubCache cache;
  HttpClient client;
  std::optional<std::string> commit;
  std::optional<Listing> listing;
  std::set<std::string> absent;
  bool hubHasResponded = false, hasRequestedListing = false;
};

} // namespace kiln
