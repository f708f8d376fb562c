// Downloads one file into the cache, through broken connections and beside other processes.
#pragma once

#include "runtime/hub/HttpClient.h"

#include <filesystem>
#include <optional>

namespace kiln {

constexpr int maxRedirects = 10;
constexpr int maxFruitlessAttempts = 4;

/// Waits before trying again, longer after each attempt that gained nothing.
void pauseAfter(int fruitlessAttempts);

struct RemoteFile {
  /// For messages.
  std::string name;
  std::string url;
  /// Names the contents.
  std::string etag;
  std::optional<uint64_t> size;
};

/// Makes `blob` exist, holding `lock`. What has arrived stays in `<blob>.incomplete`, from which
/// this call's retries and later calls go on.
void download(HttpClient &client, const RemoteFile &file, const std::filesystem::path &blob,
              const std::filesystem::path &lock);

} // namespace kiln
