// Resumes with range requests, and gives up only after several attempts that make no progress.
#include "runtime/io/hub/Download.h"

#include "runtime/base/Error.h"
#include "runtime/base/Progress.h"
#include "runtime/io/hub/HubCache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace kiln {
namespace {

constexpr uint64_t megabyte = 1'000'000;

/// A file in the cache, opened for appending and created if necessary.
class CacheFile {
public:
  explicit CacheFile(std::filesystem::path location) : path(std::move(location)) {
    std::error_code ignored; // If the directory cannot be created, `open` reports it.
    std::filesystem::create_directories(path.parent_path(), ignored);
    descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0)
      throw badInput("cannot write '{}': {}; give another --cache_dir", path.string(),
                     std::strerror(errno));
    length = ::lseek(descriptor, 0, SEEK_END);
  }
  CacheFile(const CacheFile &) = delete;
  CacheFile &operator=(const CacheFile &) = delete;
  ~CacheFile() { ::close(descriptor); }

  uint64_t size() const { return length; }

  /// Holds the lock until destruction. On a file system without locks, it proceeds unlocked.
  void lock(std::string_view what) const {
    if (::flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
      return;
    inform(fmt::format("waiting for another process that is downloading {}", what));
    check(::flock(descriptor, LOCK_EX) == 0);
  }

  void truncate(uint64_t size) {
    check(::ftruncate(descriptor, size) == 0);
    length = size;
  }

  void append(std::string_view bytes) {
    while (!bytes.empty()) {
      ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
      check(count >= 0);
      bytes.remove_prefix(count);
      length += count;
    }
  }

  void commitAs(const std::filesystem::path &target) const {
    check(::fsync(descriptor) == 0 && ::rename(path.c_str(), target.c_str()) == 0);
  }

private:
  void check(bool succeeded) const {
    if (!succeeded && errno == EINTR)
      throw Error(ExitStatus::Interrupted, "interrupted");
    if (!succeeded)
      throw failure("cannot write '{}': {}", path.string(), std::strerror(errno));
  }

  std::filesystem::path path;
  int descriptor;
  uint64_t length = 0;
};

/// Fetches the rest of the file. If the file is still incomplete, returns the failed response.
std::optional<HttpResponse> attemptDownload(HttpClient &client, const RemoteFile &file,
                                            CacheFile &partial) {
  uint64_t wanted = file.size.value_or(partial.size()) - partial.size(), received = 0;
  Progress progress("MB", file.size ? std::optional(wanted / megabyte + 1) : std::nullopt);
  auto store = [&](uint64_t position, std::string_view bytes) {
    if (position > partial.size() || (file.size && position + bytes.size() > *file.size)) {
      partial.truncate(0);
      throw failure("the download of {} does not match the size that the hub gave; try again",
                    file.name);
    }
    if (position < partial.size())
      partial.truncate(position);
    partial.append(bytes);
    progress.advance((received % megabyte + bytes.size()) / megabyte);
    received += bytes.size();
  };
  HttpResponse response = client.get(file.url, partial.size(), store);
  for (int hops = 0; !response.redirect.empty() && hops < maxRedirects; ++hops)
    response = client.get(response.redirect, partial.size(), store);
  if (response.status == 416) { // Range Not Satisfiable.
    partial.truncate(0);
    response.error = "a rejected range request";
  }
  if (!response.error.empty() || (response.status != 200 && response.status != 206))
    return response;
  if (file.size && partial.size() != *file.size)
    return HttpResponse{.error = fmt::format("only {} of {} bytes", partial.size(), *file.size)};
  return std::nullopt;
}

void completeDownload(HttpClient &client, Backoff backoff, const RemoteFile &file,
                      CacheFile &partial) {
  for (uint64_t furthest = partial.size(); partial.size() != file.size;) {
    std::optional<HttpResponse> failed = attemptDownload(client, file, partial);
    if (!failed)
      return;
    if (partial.size() > furthest) {
      furthest = partial.size();
      backoff.reset();
    } else if ((failed->error.empty() && !failed->isRetryable()) || !backoff.wait(*failed)) {
      throw failure("cannot download {}: {}; run the command again to resume", file.name,
                    failed->describe());
    }
  }
}

} // namespace

void download(HttpClient &client, Backoff backoff, const RemoteFile &file,
              const std::filesystem::path &blob, const std::filesystem::path &lock) {
  CacheFile guard(lock);
  guard.lock(file.name);
  std::error_code absent;
  if (std::filesystem::exists(blob, absent))
    return;
  std::filesystem::path partialPath = blob.string() + ".incomplete";
  CacheFile partial(partialPath);
  if (partial.size() > file.size.value_or(0))
    partial.truncate(0);
  if (file.size > 10 * megabyte)
    inform(fmt::format("downloading {} ({} MB)", file.name, *file.size / megabyte));

  // The corrupt bytes may come from an earlier run, so retry once from the beginning.
  for (int attempt = 0; attempt < 2; ++attempt) {
    completeDownload(client, backoff, file, partial);
    if (!isHashMismatch(partialPath, file.hash))
      return partial.commitAs(blob);
    partial.truncate(0);
  }
  std::filesystem::remove(partialPath, absent);
  throw failure("the download of {} twice differed from its hash {}; check the proxy and "
                "HF_ENDPOINT",
                file.name, file.hash);
}

} // namespace kiln
