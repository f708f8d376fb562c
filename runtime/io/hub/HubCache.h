// One repository's part of the cache that Kiln shares with `huggingface_hub`.
#pragma once

#include "runtime/io/hub/Listing.h"

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace kiln {

/// Whether `text` consists of exactly `digits` lower-case hexadecimal digits.
bool isHexadecimal(std::string_view text, size_t digits);

/// `hash` is the SHA-256 of a Git LFS file or the SHA-1 of a Git blob. Any other string, such as a
/// mirror's own ETag, cannot be verified and never counts as a mismatch.
bool isHashMismatch(const std::filesystem::path &file, std::string_view hash);

/// Whether `name` is a relative path that cannot leave the directory it is joined to.
bool isSafeRelativePath(std::string_view name);

/// Whether `text` is 40 lower-case hexadecimal digits.
bool isCommitHash(std::string_view text);

/// Whether a resolved path is inside the blobs or snapshots of a repository in any hub cache.
bool isInHubCache(const std::filesystem::path &path);

class HubCache {
public:
  HubCache(const std::filesystem::path &cacheDir, const std::string &repository, bool isDataset);

  /// The commit at which a branch or tag was last seen.
  std::optional<std::string> commitOf(const std::string &revision) const;
  std::optional<std::filesystem::path> find(const std::string &commit, std::string_view file) const;
  bool isKnownAbsent(const std::string &commit, std::string_view file) const;
  std::optional<Listing> listingOf(const std::string &commit) const;

  /// These only save later requests, so they ignore errors, such as a read-only cache.
  void recordCommit(const std::string &revision, const std::string &commit) const;
  void recordAbsent(const std::string &commit, std::string_view file) const;
  void recordListing(const std::string &commit, const Listing &listing) const;

  std::filesystem::path snapshotOf(const std::string &commit) const {
    return directory / "snapshots" / commit;
  }
  std::filesystem::path blobPath(const std::string &etag) const {
    return directory / "blobs" / etag;
  }
  std::filesystem::path lockPath(const std::string &etag) const { return locks / (etag + ".lock"); }

  /// Links a blob into the commit's snapshot, and returns the link's path.
  std::filesystem::path link(const std::string &commit, std::string_view file,
                             const std::string &etag) const;

private:
  std::filesystem::path directory, locks;
};

} // namespace kiln
