// The hub's protocol: a HEAD of <endpoint>/<name>/resolve/<revision>/<file> gives the commit, the
// contents' tag and the size, and a GET gives the bytes.
#include "runtime/hub/HubRepository.h"

#include "runtime/base/Error.h"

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

static Error refusal(const HttpResponse &response, const std::string &name,
                     const HubOptions &options) {
  std::string code = response.header("x-error-code");
  std::string advice = options.token.empty() ? "set HF_TOKEN" : "check that HF_TOKEN has access";
  if (code == "GatedRepo")
    return badInput("the model '{}' is gated: accept its terms at {}/{} and {}", name,
                    options.endpoint, name, advice);
  if (code == "RevisionNotFound")
    return badInput("the model '{}' has no revision '{}'; check --revision", name,
                    options.revision);
  if (response.status == 401 || response.status == 403 || response.status == 404)
    return badInput("'{}' is neither a folder nor a model that {} offers (HTTP status {}); check "
                    "the name, and for a private model {}",
                    name, options.endpoint, response.status, advice);
  return failure(
      "'{}' is not a folder, the cache '{}' lacks its files, and the hub at {} is out of "
      "reach: {}; check the network, or give a local folder",
      name, options.cacheDir.string(), options.endpoint,
      response.fault.empty() ? fmt::format("HTTP status {}", response.status) : response.fault);
}

HubRepository::HubRepository(const std::string &name, const HubOptions &options)
    : name(name), options(options), cache(options.cacheDir, name), client(options) {
  if (!staysInFolder(options.revision))
    throw badInput("--revision '{}' is not a branch, a tag or a commit", options.revision);
  if (isCommitHash(options.revision))
    commit = options.revision;
  if (options.offline && !commit)
    commit = cache.commitOf(options.revision);
}

std::optional<std::filesystem::path> HubRepository::cached(const std::string &file) const {
  return commit ? cache.find(*commit, file) : std::nullopt;
}

/// Follows redirects, as for a renamed model, up to the answer that describes the file.
HttpResponse HubRepository::lookUp(const std::string &url) {
  HttpResponse response = client.head(url);
  for (int hops = 0; !response.redirect.empty() && !response.headers.contains("x-linked-etag");) {
    if (++hops > maxRedirects)
      return {.fault = "it redirects without end"};
    HttpResponse next = client.head(response.redirect);
    next.headers.insert(response.headers.extract("x-repo-commit"));
    response = std::move(next);
  }
  return response;
}

/// A hub that was never reached is not tried again, so that working without a network is quick.
bool HubRepository::isTransient(const HttpResponse &response) const {
  return response.status == 429 || response.status >= 500 ||
         (hasAnswered && !response.fault.empty());
}

void HubRepository::fallBackOnCache(const HttpResponse &response) {
  Error error = refusal(response, name, options);
  if (!commit)
    commit = cache.commitOf(options.revision);
  // After the hub has answered once, a file that fails must not pass for one that does not exist.
  if (hasAnswered || !commit)
    throw Error(error);
  outage = std::make_exception_ptr(error);
  warn(fmt::format("the hub did not serve '{}' ({}); using the cached files", name,
                   response.fault.empty() ? fmt::format("HTTP status {}", response.status)
                                          : response.fault));
}

RemoteFile HubRepository::describe(const std::string &file, const std::string &url,
                                   const HttpResponse &response) const {
  bool isLinked = response.headers.contains("x-linked-etag");
  std::string etag = response.header(isLinked ? "x-linked-etag" : "etag");
  if (etag.starts_with("W/"))
    etag.erase(0, 2);
  std::erase(etag, '"');
  // The tag and the commit become file names.
  if (!commit || etag.empty() || etag.size() > 200 || etag[0] == '.' ||
      percentEncoded(etag) != etag)
    throw failure("{} does not answer as a model hub does (no valid ETag and X-Repo-Commit for "
                  "{}); check HF_ENDPOINT and the proxy",
                  options.endpoint, file);
  RemoteFile remote{fmt::format("{} of '{}'", file, name), url, etag};
  std::string size = response.header("x-linked-size");
  if (size.empty() && response.redirect.empty())
    size = response.header("content-length");
  if (!size.empty())
    remote.size = std::strtoull(size.c_str(), nullptr, 10);
  return remote;
}

std::optional<RemoteFile> HubRepository::locate(const std::string &file) {
  if (options.offline || outage || absent.contains(file) || cached(file) ||
      (commit && cache.isKnownAbsent(*commit, file)))
    return std::nullopt;
  auto url = [&] {
    return fmt::format("{}/{}/resolve/{}/{}", options.endpoint, name,
                       percentEncoded(commit.value_or(options.revision)),
                       percentEncoded(file, "/"));
  };
  HttpResponse response = lookUp(url());
  for (int attempt = 1; attempt < maxFruitlessAttempts && isTransient(response); ++attempt) {
    pauseAfter(attempt);
    response = lookUp(url());
  }
  std::string code = response.header("x-error-code");
  // A mirror may answer 404 without saying what is missing. The shared cache records no such guess.
  bool isAbsent = response.status == 404 && (code.empty() || code == "EntryNotFound");
  if (!response.fault.empty() || (response.status >= 400 && !isAbsent)) {
    fallBackOnCache(response);
    return std::nullopt;
  }
  hasAnswered = true;
  if (!commit && isCommitHash(response.header("x-repo-commit")))
    commit = response.header("x-repo-commit");
  if (!isAbsent)
    return cached(file) ? std::nullopt : std::optional(describe(file, url(), response));
  absent.insert(file);
  if (commit && !code.empty())
    cache.recordAbsent(*commit, file);
  return std::nullopt;
}

bool HubRepository::contains(const std::string &file) { return locate(file) || cached(file); }

std::optional<std::filesystem::path> HubRepository::find(const std::string &file) {
  if (std::optional<RemoteFile> remote = locate(file)) {
    download(client, *remote, cache.blobPath(remote->etag), cache.lockPath(remote->etag));
    cache.link(*commit, file, remote->etag);
  }
  std::optional<std::filesystem::path> path = cached(file);
  if (path)
    cache.recordCommit(options.revision, *commit);
  return path;
}

void HubRepository::throwMissing(const std::string &file) const {
  if (outage)
    std::rethrow_exception(outage);
  if (options.offline)
    throw badInput("'{}' is not a folder, and the cache '{}' lacks its {}; unset HF_HUB_OFFLINE to "
                   "download it",
                   name, options.cacheDir.string(), file);
  if (!commit)
    throw badInput("'{}' is not a folder, and {} has no such model with a {} at revision '{}'; "
                   "check the name",
                   name, options.endpoint, file, options.revision);
  throw badInput("the model '{}' has no {} at revision '{}'", name, file, options.revision);
}

} // namespace kiln
