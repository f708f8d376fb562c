// Downloads one file into the hub cache. It resumes after broken connections, and is safe when
// other processes download the same file.
#pragma once

#include "runtime/io/hub/HttpClient.h"

#include <filesystem>
#include <optional>

namespace kiln {

constexpr int maxRedirects = 10;

struct RemoteFile {
  /// Describes the file in messages.
  std::string name;
  std::string url;
  /// The blob's file name in the cache.
  std::string etag;
  /// The expected hash of the contents.
  std::string hash;
  std::optional<uint64_t> size;
};

/// Downloads `file` to `blob` while holding `lock`, unless the blob exists. Partial data is kept in
/// `<blob>.incomplete`, from which retries and later calls resume. It is renamed to the blob only
/// if its hash matches.
void download(HttpClient &client, Backoff backoff, const RemoteFile &file,
              const std::filesystem::path &blob, const std::filesystem::path &lock);

} // namespace kiln
