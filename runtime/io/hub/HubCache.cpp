// Implements the cache layout that docs/hub.md describes.
#include "runtime/io/hub/HubCache.h"

#include "runtime/base/Error.h"
#include "runtime/base/OutputFile.h"
#include "runtime/io/hub/BlobHash.h"

#include <algorithm>
#include <fstream>

namespace kiln {

namespace fs = std::filesystem;

bool isSafeRelativePath(std::string_view name) {
  fs::path path(name);
  return !name.empty() && name.find('\0') == std::string_view::npos && path.is_relative() &&
         std::ranges::none_of(path, [](const fs::path &part) { return part == ".."; });
}

bool isCommitHash(std::string_view text) { return isHexadecimal(text, 40); }

bool isInHubCache(const fs::path &path) {
  auto entersRepository = [](const std::string &part, const std::string &next) {
    return (part.starts_with("models--") || part.starts_with("datasets--")) &&
           (next == "blobs" || next == "snapshots");
  };
  return std::adjacent_find(path.begin(), path.end(), entersRepository) != path.end();
}

HubCache::HubCache(const fs::path &cacheDir, const std::string &repository, bool isDataset) {
  std::string name = (isDataset ? "datasets--" : "models--") + repository;
  if (size_t slash = name.find('/'); slash != std::string::npos)
    name.replace(slash, 1, "--");
  directory = cacheDir / name;
  locks = cacheDir / ".locks" / name;
}

std::optional<std::string> HubCache::commitOf(const std::string &revision) const {
  std::string commit;
  std::ifstream(directory / "refs" / revision) >> commit;
  return isCommitHash(commit) ? std::optional(commit) : std::nullopt;
}

std::optional<fs::path> HubCache::find(const std::string &commit, std::string_view file) const {
  fs::path path = snapshotOf(commit) / file;
  std::error_code absent;
  return fs::is_regular_file(path, absent) ? std::optional(path) : std::nullopt;
}

bool HubCache::isKnownAbsent(const std::string &commit, std::string_view file) const {
  std::error_code absent;
  return fs::is_regular_file(directory / ".no_exist" / commit / file, absent);
}

std::optional<Listing> HubCache::listingOf(const std::string &commit) const {
  return Listing::read(directory / "trees" / (commit + ".json"));
}

static bool tryWriteFile(const fs::path &path, std::string_view text) {
  try {
    writeFile(path, text);
    return true;
  } catch (const Error &) {
    return false;
  }
}

void HubCache::recordCommit(const std::string &revision, const std::string &commit) const {
  if (revision != commit && commitOf(revision) != commit)
    tryWriteFile(directory / "refs" / revision, commit);
}

void HubCache::recordAbsent(const std::string &commit, std::string_view file) const {
  tryWriteFile(directory / ".no_exist" / commit / file, "");
}

void HubCache::recordListing(const std::string &commit, const Listing &listing) const {
  tryWriteFile(directory / "trees" / (commit + ".json"), listing.toFileContents());
}

fs::path HubCache::link(const std::string &commit, std::string_view file,
                        const std::string &etag) const {
  fs::path path = snapshotOf(commit) / file;
  std::error_code error;
  fs::create_directories(path.parent_path(), error);
  // A link whose blob was deleted is replaced.
  if (!fs::exists(path, error))
    fs::remove(path, error);
  fs::create_symlink(blobPath(etag).lexically_relative(path.parent_path()), path, error);
  // On a file system without symbolic links, move the blob into the snapshot instead.
  if (error && error != std::errc::file_exists)
    fs::rename(blobPath(etag), path, error);
  if (!find(commit, file))
    throw badInput("cannot write '{}': {}; give another --cache_dir", path.string(),
                   error.message());
  return path;
}

} // namespace kiln
