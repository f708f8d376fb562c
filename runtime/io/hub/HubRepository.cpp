// A HEAD of <endpoint>/<name>/resolve/<revision>/<file> returns the commit, the ETag and the size.
// A GET of the same URL returns the contents.
#include "runtime/io/hub/HubRepository.h"

#include "runtime/io/hub/HubOptions.h"

#include <algorithm>
#include <cctype>

namespace kiln {

static std::string percentEncoded(std::string_view text, std::string_view alsoPlain = "") {
  std::string encoded;
  for (unsigned char letter : text) {
    bool isPlain = std::isalnum(letter) || std::string_view("-._~").find(letter) != text.npos ||
                   alsoPlain.find(letter) != text.npos;
    encoded += isPlain ? std::string(1, letter) : fmt::format("%{:02X}", letter);
  }
  return encoded;
}

/// A mirror may return 404 without an X-Error-Code header.
static bool isEntryNotFound(const HttpResponse &response) {
  std::string code = response.header("x-error-code");
  return response.status == 404 && (code.empty() || code == "EntryNotFound");
}

HubRepository::HubRepository(const std::string &name, const HubOptions &options)
    : name(name), options(options), cache(options.cacheDir, name, options.isDataset),
      client(options) {
  if (!isSafeRelativePath(options.revision))
    throw badInput("--revision '{}' is not a branch, a tag or a commit", options.revision);
  if (isCommitHash(options.revision))
    resolveCommit(options.revision);
  else if (std::string key = name + '@' + options.revision;
           options.record && options.record->commits.contains(key))
    resolveCommit(options.record->commits[key]);
  else if (options.offline)
    resolveCommit(cache.commitOf(options.revision));
}

void HubRepository::resolveCommit(const std::optional<std::string> &found) {
  if (!found || !isCommitHash(*found))
    return;
  commit = found;
  listing = cache.listingOf(*found);
  if (options.record)
    options.record->commits[name + '@' + options.revision] = *found;
}

void HubRepository::fetchListing() {
  if (!commit || listing || options.offline || std::exchange(hasRequestedListing, true))
    return;
  listing = Listing::fetch(client,
                           fmt::format("{}/api/{}/{}/tree/{}?recursive=true", options.endpoint,
                                       options.isDataset ? "datasets" : "models", name, *commit),
                           // A page lists 1000 files. Beyond a few pages, it takes fewer requests
                           // to query a model's files one by one.
                           /*maxPages=*/options.isDataset ? 200 : 8);
  if (listing)
    cache.recordListing(*commit, *listing);
}

std::optional<std::filesystem::path> HubRepository::cached(const std::string &file) const {
  return commit ? cache.find(*commit, file) : std::nullopt;
}

bool HubRepository::isKnown(const std::string &file) const {
  return cached(file) || absent.contains(file) || (listing && !listing->contains(file)) ||
         (commit && cache.isKnownAbsent(*commit, file));
}

std::string HubRepository::pageUrl() const {
  return fmt::format("{}/{}{}", options.endpoint, options.isDataset ? "datasets/" : "", name);
}

std::vector<std::string> HubRepository::listFiles() {
  // A request for any file resolves the commit.
  if (!commit)
    find("README.md");
  if (!commit)
    throwMissing("README.md");
  fetchListing();
  if (!listing)
    throw failure("cannot list the files of '{}' at {}, and the cache has no list; {}", name,
                  options.endpoint,
                  options.offline ? "run once without HF_HUB_OFFLINE and --local_files_only"
                                  : "try again later, or give a local directory");
  return listing->names();
}

std::string HubRepository::urlOf(const std::string &file) const {
  return fmt::format("{}/resolve/{}/{}", pageUrl(),
                     percentEncoded(commit.value_or(options.revision)), percentEncoded(file, "/"));
}

/// Follows redirects, such as that of a renamed model, up to the response that describes the file.
HttpResponse HubRepository::headFollowingRedirects(const std::string &file) {
  HttpResponse response = client.head(urlOf(file));
  for (int hops = 0; !response.redirect.empty() && !response.headers.contains("x-linked-etag");) {
    if (++hops > maxRedirects)
      return {.error = "too many redirects"};
    HttpResponse next = client.head(response.redirect);
    next.headers.insert(response.headers.extract("x-repo-commit"));
    response = std::move(next);
  }
  return response;
}

std::optional<HttpResponse> HubRepository::headWithRetries(const std::string &file) {
  for (Backoff backoff(options);;) {
    HttpResponse response = headFollowingRedirects(file);
    if (response.error.empty() && (response.status < 400 || isEntryNotFound(response)))
      return response;
    if (!commit && response.header("x-error-code") != "RevisionNotFound") {
      resolveCommit(cache.commitOf(options.revision));
      if (commit)
        warn(fmt::format("the hub did not serve '{}' ({}); using the cached commit {:.7}", name,
                         response.describe(), *commit));
      if (isKnown(file))
        return std::nullopt;
    }
    // Do not retry if the hub has never responded, so that a missing network is reported at once.
    bool isTransient = response.isRetryable() || (hubHasResponded && !response.error.empty());
    if (!isTransient || !backoff.wait(response))
      throw errorForResponse(file, response);
  }
}

RemoteFile HubRepository::describe(const std::string &file, const HttpResponse &response) const {
  bool isLinked = response.headers.contains("x-linked-etag");
  std::string etag = response.header(isLinked ? "x-linked-etag" : "etag");
  if (etag.starts_with("W/"))
    etag.erase(0, 2);
  std::erase(etag, '"');
  // Validate the ETag and the commit, because they become file names.
  if (!commit || etag.empty() || etag.size() > 200 || etag[0] == '.' ||
      percentEncoded(etag) != etag)
    throw failure("{} does not answer as a model hub does (no valid ETag and X-Repo-Commit for "
                  "{}); check HF_ENDPOINT and the proxy",
                  options.endpoint, file);
  RemoteFile remote{fmt::format("{} of '{}'", file, name), urlOf(file), etag,
                    listing && listing->contains(file) ? listing->hashOf(file) : etag};
  std::string size = response.header("x-linked-size");
  if (size.empty() && response.redirect.empty())
    size = response.header("content-length");
  if (!size.empty())
    remote.size = std::strtoull(size.c_str(), nullptr, 10);
  return remote;
}

std::optional<RemoteFile> HubRepository::locate(const std::string &file) {
  if (!isKnown(file))
    fetchListing();
  if (isKnown(file))
    return std::nullopt;
  if (options.offline)
    throw badInput(
        "{}, and offline mode is on; run once without HF_HUB_OFFLINE and --local_files_only, or {}",
        describeUnknown(file), suggestLocalDirectory());
  std::optional<HttpResponse> response = headWithRetries(file);
  if (!response)
    return std::nullopt;
  hubHasResponded = true;
  if (!commit)
    resolveCommit(response->header("x-repo-commit"));
  if (!isEntryNotFound(*response))
    return cached(file) ? std::nullopt : std::optional(describe(file, *response));
  if (listing && listing->contains(file))
    throw failure("{} lists {} among the files of '{}', but does not serve it; check HF_ENDPOINT",
                  options.endpoint, file, name);
  absent.insert(file);
  // Other programs trust the shared cache, so record an absence only if the hub itself reported it.
  if (commit && response->headers.contains("x-error-code"))
    cache.recordAbsent(*commit, file);
  else
    fetchListing();
  return std::nullopt;
}

bool HubRepository::contains(const std::string &file) {
  return (listing && listing->contains(file)) || locate(file) || cached(file);
}

std::optional<std::filesystem::path> HubRepository::find(const std::string &file) {
  if (std::optional<RemoteFile> remote = locate(file)) {
    download(client, Backoff(options), *remote, cache.blobPath(remote->etag),
             cache.lockPath(remote->etag));
    cache.link(*commit, file, remote->etag);
  }
  std::optional<std::filesystem::path> path = cached(file);
  if (path)
    cache.recordCommit(options.revision, *commit);
  return path;
}

// The rest of this file formats the errors for a file that is unavailable, with advice.

std::string HubRepository::describeUnknown(const std::string &file) const {
  if (!commit || (listing && listing->contains(file)))
    return fmt::format("'{}' is not a directory, the cache '{}' does not have its {}", name,
                       options.cacheDir.string(), file);
  return fmt::format("the cache '{}' does not say whether '{}' has a {}", options.cacheDir.string(),
                     name, file);
}

std::string HubRepository::suggestLocalDirectory() const {
  std::error_code ignored;
  if (!commit || listing || !std::filesystem::is_directory(cache.snapshotOf(*commit), ignored))
    return "give a local directory";
  return fmt::format("if the cached files are all that the model needs, give their directory '{}'",
                     cache.snapshotOf(*commit).string());
}

Error HubRepository::errorForResponse(const std::string &file, const HttpResponse &response) const {
  std::string code = response.header("x-error-code");
  std::string advice = options.token.empty() ? "give a token with --token or HF_TOKEN"
                                             : "check that the token has access";
  if (code == "GatedRepo")
    return badInput("the {} '{}' is gated: accept its terms at {} and {}", noun(), name, pageUrl(),
                    advice);
  if (code == "RevisionNotFound")
    return badInput("the {} '{}' has no revision '{}'; check --revision", noun(), name,
                    options.revision);
  if (response.status == 401 || response.status == 403 || response.status == 404)
    return badInput("'{}' is neither a directory nor a {} that {} offers (HTTP status {} for {}); "
                    "check the name, and for a private one {}",
                    name, noun(), options.endpoint, response.status, file, advice);
  return failure("{}, and the hub at {} is unreachable: {}; {}, or {}", describeUnknown(file),
                 options.endpoint, response.describe(),
                 response.isRetryable() ? "try again later" : "check the network",
                 suggestLocalDirectory());
}

void HubRepository::throwMissing(const std::string &file) const {
  if (!commit)
    throw badInput("'{}' is not a directory, and {} has no such {} with a {} at revision '{}'; "
                   "check the name",
                   name, options.endpoint, noun(), file, options.revision);
  throw badInput("the {} '{}' has no {} at revision '{}'", noun(), name, file, options.revision);
}

} // namespace kiln
