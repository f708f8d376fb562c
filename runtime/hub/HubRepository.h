// A model on the hub at one revision, seen through the cache.
#pragma once

#include "runtime/hub/Download.h"
#include "runtime/hub/HubCache.h"

#include <set>

namespace kiln {

/// The first answer of the hub fixes the commit. From then on a cached file costs no request.
class HubRepository {
public:
  HubRepository(const std::string &name, const HubOptions &options);

  std::optional<std::filesystem::path> find(const std::string &file);
  bool contains(const std::string &file);

  /// The error for a file that `find` did not find.
  [[noreturn]] void throwMissing(const std::string &file) const;

private:
  /// Asks the hub about a file, unless the cache knows. Returns it if it must be downloaded.
  std::optional<RemoteFile> locate(const std::string &file);
  std::optional<std::filesystem::path> cached(const std::string &file) const;
  HttpResponse lookUp(const std::string &url);
  RemoteFile describe(const std::string &file, const std::string &url,
                      const HttpResponse &response) const;
  bool isTransient(const HttpResponse &response) const;
  void fallBackOnCache(const HttpResponse &response);

  std::string name;
  HubOptions options;
  HubCache cache;
  HttpClient client;
  std::optional<std::string> commit;
  std::set<std::string> absent;
  bool hasAnswered = false;
  /// Why the hub is not asked any more.
  std::exception_ptr outage;
};

} // namespace kiln
