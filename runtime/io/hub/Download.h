// Downloads one file into the cache, through broken connections and beside other processes.
#pragma once

#include "runtime/io/hub/Backoff.h"

#include <filesystem>
#include <optional>

namespace kiln {

constexpr int maxRedirects = 10;

struct RemoteFile {
  /// For messages.
  std::string name;
  std::string url;
  /// Names the contents in the cache.
  std::string etag;
  /// What the contents must hash to.
  std::string hash;
  std::optional<uint64_t> size;
};

/// Makes `blob` exist, holding `lock`. What has arrived stays in `<blob>.incomplete`, from which
/// this call's retries and later calls go on. It becomes the blob only if it has the right hash.
void download(HttpClient &client, Backoff backoff, const RemoteFile &file,
              const std::filesystem::path &blob, const std::filesystem::path &lock);

} // namespace kiln
