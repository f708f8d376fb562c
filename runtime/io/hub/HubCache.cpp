// Implements the cache layout that docs/hub.md describes, and verifies the hashes of its blobs.
#include "runtime/io/hub/HubCache.h"

#include "runtime/base/Error.h"
#include "runtime/base/Files.h"
#include "runtime/base/OutputFile.h"
#include "runtime/base/SharedLibrary.h"

#include <algorithm>
#include <array>
#include <fmt/ranges.h>
#include <fstream>
#include <openssl/evp.h>

namespace kiln {

// Blobs are hashed with OpenSSL's libcrypto, which is loaded on demand like libcurl.

namespace {

struct CryptoLibrary {
  CryptoLibrary() {
    SharedLibrary library(std::array{"libcrypto.so.3", "libcrypto.so.1.1", KILN_CRYPTO_LIBRARY},
                          "checking a download needs OpenSSL's libcrypto",
                          "install it (libssl3 on Debian), or give a local directory");
    library.load(sha1, "EVP_sha1");
    library.load(sha256, "EVP_sha256");
    library.load(create, "EVP_MD_CTX_new");
    library.load(destroy, "EVP_MD_CTX_free");
    library.load(start, "EVP_DigestInit");
    library.load(update, "EVP_DigestUpdate");
    library.load(finish, "EVP_DigestFinal");
  }

  /// The digest of `header` followed by the file, in hexadecimal.
  std::string digest(const EVP_MD *algorithm, std::string_view header,
                     const MappedFile &file) const {
    constexpr size_t chunkBytes = 8 << 20;
    std::unique_ptr<EVP_MD_CTX, decltype(destroy)> context(create(), destroy);
    if (!context || !start(context.get(), algorithm))
      throw failure("OpenSSL cannot compute the hash of a download; check its configuration");
    update(context.get(), header.data(), header.size());
    for (std::span<const std::byte> rest = file.bytes(); !rest.empty();) {
      std::span<const std::byte> chunk = rest.first(std::min(rest.size(), chunkBytes));
      update(context.get(), chunk.data(), chunk.size());
      file.release(chunk);
      rest = rest.subspan(chunk.size());
    }
    std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
    unsigned size = 0;
    finish(context.get(), bytes.data(), &size);
    return fmt::format("{:02x}", fmt::join(std::span(bytes).first(size), ""));
  }

  decltype(&EVP_sha1) sha1, sha256;
  decltype(&EVP_MD_CTX_new) create;
  decltype(&EVP_MD_CTX_free) destroy;
  decltype(&EVP_DigestInit) start;
  decltype(&EVP_DigestUpdate) update;
  decltype(&EVP_DigestFinal) finish;
};

} // namespace

bool isHexadecimal(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool isHashMismatch(const std::filesystem::path &file, std::string_view hash) {
  bool isLfs = isHexadecimal(hash, 64);
  if (!isLfs && !isHexadecimal(hash, 40))
    return false;
  static const CryptoLibrary crypto;
  MappedFile contents(file, "download");
  if (isLfs)
    return hash != crypto.digest(crypto.sha256(), "", contents);
  // Some mirrors tag a file with the SHA-1 of its contents alone.
  std::string gitHeader = fmt::format("blob {}{}", contents.bytes().size(), '\0');
  return hash != crypto.digest(crypto.sha1(), gitHeader, contents) &&
         hash != crypto.digest(crypto.sha1(), "", contents);
}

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
  // A link whose blob was deleted is replaced. Asking first whether there is a link avoids removing
  // one that another client creates in the meantime.
  if (fs::is_symlink(path, error) && !fs::exists(path, error))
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
